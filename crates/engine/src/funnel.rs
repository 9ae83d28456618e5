//! Carries batches from readers to writers within a budget of bytes.
//!
//! Readers claim slices in order, and so do writers, each draining its slice before the next. One writer thus
//! gets the rows in the source's order however many readers there are: a file keeps that order, and an index
//! is built from presorted keys. A lone slice can be shared by all writers.
//!
//! After a fault, the slices that have both a reader and a writer can go on to their ends, while the failed one
//! and those not yet begun are abandoned.
//!
//! It cannot deadlock: the reader of a slice that a writer is draining never waits for the budget that later
//! slices have used up.

use std::collections::{BTreeMap, VecDeque};

use parking_lot::{Condvar, Mutex};
use rowferry_core::{Batch, Error, Result};

const BUDGET_BYTES: usize = 12 << 20;
/// More than this ahead of a writer only pushes rows out of the processor's cache.
const AHEAD_OF_WRITER: usize = 4;

pub(crate) struct Funnel {
    /// Whether the only slice goes to all writers.
    is_shared: bool,
    state: Mutex<State>,
    has_room: Condvar,
    has_batch: Condvar,
}

#[derive(Default)]
struct State {
    /// The slices from here on are not handed out.
    end: usize,
    failed: Vec<usize>,
    next_to_read: usize,
    next_to_write: usize,
    queues: BTreeMap<usize, Queue>,
    queued_bytes: usize,
    is_stopped: bool,
}

impl State {
    fn is_abandoned(&self, slice: usize) -> bool {
        slice >= self.end || self.failed.contains(&slice)
    }
}

#[derive(Default)]
struct Queue {
    batches: VecDeque<Batch>,
    is_complete: bool,
}

impl Funnel {
    pub fn new(slice_count: usize, is_shared: bool) -> Self {
        Self {
            is_shared,
            state: Mutex::new(State { end: slice_count, ..State::default() }),
            has_room: Condvar::new(),
            has_batch: Condvar::new(),
        }
    }

    /// The next slice that nobody reads yet.
    pub fn claim(&self) -> Option<usize> {
        let mut state = self.state.lock();
        state.next_to_read += 1;
        (state.next_to_read <= state.end && !state.is_stopped).then(|| state.next_to_read - 1)
    }

    /// The batches of an abandoned slice are dropped, so that its reader gets to the end and stays usable.
    pub fn send(&self, slice: usize, batch: Batch) -> Result<()> {
        let mut state = self.state.lock();
        loop {
            if state.is_stopped {
                return Err(Error::cancelled());
            }
            if state.is_abandoned(slice) {
                return Ok(());
            }
            let is_within_budget = state.queued_bytes + batch.byte_count <= BUDGET_BYTES;
            let is_drained = slice < state.next_to_write;
            let queue = state.queues.entry(slice).or_default();
            let waiting = queue.batches.len();
            if if is_drained {
                waiting == 0 || is_within_budget && waiting < AHEAD_OF_WRITER
            } else {
                is_within_budget
            } {
                let byte_count = batch.byte_count;
                queue.batches.push_back(batch);
                state.queued_bytes += byte_count;
                self.has_batch.notify_all();
                return Ok(());
            }
            self.has_room.wait(&mut state);
        }
    }

    /// Says that the slice has been read to its end.
    pub fn complete(&self, slice: usize) {
        self.state.lock().queues.entry(slice).or_default().is_complete = true;
        self.has_batch.notify_all();
    }

    /// Gives up this slice, and all that lack a reader or a writer. Their writers get a transient error.
    pub fn abandon(&self, slice: usize) {
        let state = &mut *self.state.lock();
        state.end = state.end.min(state.next_to_read).min(state.next_to_write);
        state.failed.push(slice);
        let mut queues = std::mem::take(&mut state.queues);
        queues.retain(|&slice, _| !state.is_abandoned(slice));
        state.queued_bytes =
            queues.values().flat_map(|queue| &queue.batches).map(|batch| batch.byte_count).sum();
        state.queues = queues;
        self.has_room.notify_all();
        self.has_batch.notify_all();
    }

    /// Makes every wait, now or later, end in an error.
    pub fn stop(&self) {
        self.state.lock().is_stopped = true;
        self.has_room.notify_all();
        self.has_batch.notify_all();
    }

    /// The slices that one writer takes, each with its batches, which must be drained before the next slice.
    pub fn outlets(&self) -> impl Iterator<Item = (usize, impl Iterator<Item = Result<Batch>>)> {
        let claim = || {
            let mut state = self.state.lock();
            state.next_to_write += 1;
            self.has_room.notify_all();
            Some(if self.is_shared { 0 } else { state.next_to_write - 1 }).filter(|&slice| slice < state.end)
        };
        let slices = std::iter::from_fn(claim).take(if self.is_shared { 1 } else { usize::MAX });
        let outlet = move |slice| (slice, std::iter::from_fn(move || self.receive(slice).transpose()));
        slices.map(outlet)
    }

    /// `None` only if the slice is complete.
    fn receive(&self, slice: usize) -> Result<Option<Batch>> {
        let mut state = self.state.lock();
        loop {
            if state.is_stopped {
                return Err(Error::cancelled());
            }
            if state.is_abandoned(slice) {
                return Err(Error::connection("the slice was abandoned"));
            }
            let queue = state.queues.entry(slice).or_default();
            if let Some(batch) = queue.batches.pop_front() {
                state.queued_bytes -= batch.byte_count;
                self.has_room.notify_all();
                return Ok(Some(batch));
            }
            if queue.is_complete {
                queue.batches.shrink_to_fit();
                return Ok(None);
            }
            self.has_batch.wait(&mut state);
        }
    }
}

#[cfg(test)]
mod tests {
    use rowferry_core::{Collector, Intake};

    use super::*;

    const SLICES: u8 = 12;
    /// Each slice alone is over the budget.
    const BATCHES: u8 = 20;

    /// Returns the slice and batch numbers that each writer got.
    fn run(slice_count: u8, readers: usize, writers: usize) -> Vec<Vec<[u8; 2]>> {
        let funnel = &Funnel::new(slice_count.into(), slice_count == 1);
        let intake = &Intake {
            routes: Vec::new(),
            columns: Vec::new(),
            key: Vec::new(),
            wire: true,
            on_refusal: rowferry_core::OnRefusal::Stop,
            batch_bytes: 1,
            batch_rows: 1,
        };
        let read = move || {
            while let Some(slice) = funnel.claim() {
                let mut deliver = |mut batch: Batch| {
                    batch.byte_count = 1 << 20;
                    funnel.send(slice, batch)
                };
                let mut collector = Collector::new(intake, &mut deliver);
                (0..BATCHES).for_each(|number| collector.push_wire_row(&[slice as u8, number]).unwrap());
                funnel.complete(slice);
            }
        };
        let write = move || {
            funnel
                .outlets()
                .flat_map(|(_, batches)| batches)
                .map(|batch| batch.unwrap().wire().unwrap().try_into().unwrap())
                .collect()
        };
        std::thread::scope(|scope| {
            (0..readers).for_each(|_| drop(scope.spawn(read)));
            let writers: Vec<_> = (0..writers).map(|_| scope.spawn(write)).collect();
            writers.into_iter().map(|writer| writer.join().unwrap()).collect()
        })
    }

    fn in_order(slice_count: u8) -> Vec<[u8; 2]> {
        (0..slice_count).flat_map(|slice| (0..BATCHES).map(move |number| [slice, number])).collect()
    }

    #[test]
    fn one_writer_gets_the_sources_order() {
        assert_eq!(run(SLICES, 4, 1), [in_order(SLICES)]);
    }

    #[test]
    fn every_batch_reaches_exactly_one_writer() {
        for (slice_count, readers, writers) in [(SLICES, 4, 4), (SLICES, 2, 5), (SLICES, 5, 2), (1, 1, 3)] {
            let mut all = run(slice_count, readers, writers).concat();
            all.sort_unstable();
            assert_eq!(all, in_order(slice_count));
        }
    }

    #[test]
    fn only_slices_under_way_outlast_a_fault() {
        let funnel = Funnel::new(4, false);
        assert_eq!([(); 2].map(|()| funnel.claim()), [Some(0), Some(1)]);
        let outlets: Vec<_> = funnel.outlets().take(3).collect();
        (0..2).for_each(|slice| funnel.complete(slice));
        funnel.abandon(1);
        let ends = outlets.into_iter().map(|(_, mut batches)| batches.next().is_none());
        assert_eq!(ends.collect::<Vec<_>>(), [true, false, false]);
        assert!(funnel.claim().is_none() && funnel.outlets().next().is_none());
    }

    #[test]
    fn a_stop_never_looks_like_the_end_of_the_rows() {
        let funnel = Funnel::new(1, false);
        funnel.complete(0);
        funnel.stop();
        assert!(funnel.outlets().flat_map(|(_, batches)| batches).next().unwrap().is_err());
    }
}
