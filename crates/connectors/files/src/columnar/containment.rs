//! Decoders panic on some damaged files. To the user that must be an error like any other.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use rowferry_core::{Error, ErrorKind, Result};

use super::Footer;
use crate::bytes::Location;

thread_local! {
    static IS_CONTAINED: Cell<bool> = const { Cell::new(false) };
}

/// Runs a step of decoding, and names the file if its content is at fault.
pub fn decoding<F: Footer, T>(location: &Location, step: impl FnOnce() -> Result<T>) -> Result<T> {
    without_panic(step).map_err(|error| match error.kind() {
        ErrorKind::Data => error.context(format!("cannot read {location} as {}", F::NAME)),
        _ => error,
    })
}

fn without_panic<T>(step: impl FnOnce() -> Result<T>) -> Result<T> {
    static QUIET_HOOK: Once = Once::new();
    QUIET_HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_CONTAINED.get() {
                report(panic);
            }
        }));
    });
    let was_contained = IS_CONTAINED.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(step));
    IS_CONTAINED.set(was_contained);
    outcome.unwrap_or_else(|payload| {
        let detail = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref().copied());
        tracing::debug!("the decoder gave up: {}", detail.unwrap_or("no reason given"));
        Err(Error::data("it is damaged"))
    })
}
