//! What a connector implements. All calls block; the engine supplies the threads.

mod plan;
mod sink;
mod source;
mod state;

pub use plan::{
    Chunks, Constraint, Forgone, LoadPlan, LoadRequest, Orphans, RunPlan, Sending, Standing, Step, StepKind,
    Unit,
};
pub use sink::{Batches, Found, Lookup, NextNumbers, Sink, SinkTable, SinkTraits, Writer, takes_no_changes};
pub use source::{
    Cut, Destination, KeyBounds, Listed, ListedKind, Narrowed, Reader, Slice, Slices, Source, SourceTraits,
    Wanted, WireFormat, has_no_changes, has_no_triggers,
};
pub use state::{Entry, StateChange, StateId, damaged_state, state_folder};

/// How many times as many bytes to send or to ask for before waiting, for a server that answers this quickly.
pub fn window_factor(round_trip: std::time::Duration) -> usize {
    if round_trip.as_millis() < 5 { 1 } else { 4 }
}
