//! Places at which a test can end the process, as a kill would.

/// In a debug build, `ROWFERRY_FAILPOINT=NAME:N` ends the process when it comes to this place for the Nth time.
#[inline]
pub fn failpoint(name: &str) {
    use std::sync::LazyLock;
    use std::sync::atomic::{AtomicU64, Ordering};

    static WANTED: LazyLock<Option<(String, u64)>> = LazyLock::new(|| {
        let setting = std::env::var("ROWFERRY_FAILPOINT").ok()?;
        let (name, count) = setting.split_once(':')?;
        Some((name.to_owned(), count.parse().ok()?))
    });
    static PASSED: AtomicU64 = AtomicU64::new(0);
    const KILLED: i32 = 137;

    if cfg!(debug_assertions)
        && let Some((wanted, count)) = &*WANTED
        && wanted == name
        && PASSED.fetch_add(1, Ordering::SeqCst) + 1 == *count
    {
        std::process::exit(KILLED);
    }
}
