//! The two ends of the objects that were read last. Formats look at a header or a footer several times and in small
//! steps, and each step would be a request.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::bytes::{HEAD_BYTES, Pending, Stat};

const TAIL_BYTES: u64 = 64 << 10;
const MOST_KEPT: usize = 16;

/// An object's key and version, and where in it an end starts.
type Place = (String, String, u64);

type Kept = VecDeque<(Place, Vec<u8>)>;

#[derive(Clone, Default)]
pub struct Ends(Arc<Mutex<Kept>>);

impl Ends {
    /// The bytes of the range. If they lie within an end, `fetch` is asked for all of that, unless it is known.
    pub fn get(
        &self,
        (key, stat): (&str, &Stat),
        range: Range<u64>,
        fetch: impl FnOnce(Range<u64>) -> Pending<Vec<u8>>,
    ) -> Pending<Vec<u8>> {
        let size = stat.byte_count;
        let ends = [0..HEAD_BYTES.min(size), size.saturating_sub(TAIL_BYTES)..size];
        let end = ends.into_iter().find(|end| end.start <= range.start && range.end <= end.end);
        let Some((end, version)) = end.zip(stat.version.clone()) else { return fetch(range) };
        let wanted = (range.start - end.start) as usize..(range.end - end.start) as usize;
        let place = (key.to_owned(), version, end.start);
        if let Some((_, bytes)) = self.0.lock().iter().find(|(kept, _)| *kept == place) {
            let bytes = bytes[wanted].to_vec();
            return Box::new(|| Ok(bytes));
        }
        let (request, kept) = (fetch(end), Arc::clone(&self.0));
        Box::new(move || {
            let whole = request()?;
            let (bytes, mut kept) = (whole[wanted].to_vec(), kept.lock());
            kept.truncate(MOST_KEPT - 1);
            kept.push_front((place, whole));
            Ok(bytes)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_end_of_each_version_is_fetched_once() {
        const SIZE: u64 = 1 << 20;
        let content = |range: Range<u64>| range.map(|place| (place % 251) as u8).collect::<Vec<_>>();
        let (ends, mut fetched) = (Ends::default(), Vec::new());
        let (tail, across) = (SIZE - TAIL_BYTES..SIZE, HEAD_BYTES - 1..HEAD_BYTES + 1);
        for (version, range) in [
            (Some("a"), SIZE - 8..SIZE),
            (Some("a"), SIZE - 900..SIZE - 8),
            (Some("a"), 4..90),
            (Some("a"), 0..HEAD_BYTES),
            (Some("a"), across.clone()),
            (Some("b"), 4..90),
            (None, 4..90),
        ] {
            let stat = Stat { byte_count: SIZE, version: version.map(str::to_owned), mark: None };
            let request = ends.get(("key", &stat), range.clone(), |asked| {
                fetched.push(asked.clone());
                Box::new(move || Ok(content(asked)))
            });
            assert_eq!(request().unwrap(), content(range));
        }
        assert_eq!(fetched, [tail, 0..HEAD_BYTES, across, 0..HEAD_BYTES, 4..90]);
    }
}
