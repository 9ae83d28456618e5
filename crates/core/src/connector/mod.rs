//! What a connector implements. All calls block; the engine supplies the threads.

mod plan;
mod sink;
mod source;
mod state;

pub use plan::{
    Chunks, Forgone, LoadPlan, LoadRequest, Orphans, RunPlan, Sending, Standing, Step, StepKind, Unit,
};
pub use sink::{Batches, Found, Lookup, NextNumbers, Sink, SinkTable, SinkTraits, Writer, takes_no_changes};
pub use source::{
    Cut, Destination, KeyBounds, Listed, ListedKind, Narrowed, Reader, Slice, Slices, Source, SourceTraits,
    Wanted, WireFormat, has_no_changes, has_no_triggers,
};
pub use state::{Entry, StateChange, StateId, damaged_state, state_folder};
