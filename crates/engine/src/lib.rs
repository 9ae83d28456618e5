//! Plans and runs a copy or a stream between any source and sink. It names no connector.
//!
//! [`copy`] makes attempts until one succeeds or none is left. In each, `selection` finds the tables,
//! `planning` matches them to the sink with the help of `mapping`, `slicing` cuts them up, and `schedule` hands
//! the plan's units to connections. For each table `transfer` runs readers and writers side by side, with a
//! `funnel` between them. `state` is what lets a later attempt or run go on from there. Where a run has
//! a [`Crew`], a table's slices can be carried out by other machines instead.
//!
//! [`follow`] keeps a sink in step with a log of changes, and has its snapshots made by the same copy.

mod assumed;
mod compare;
mod copy;
mod crew;
mod design;
mod drift;
mod ends;
mod filter;
mod finished;
mod follow;
mod funnel;
mod intake;
mod mapping;
mod masking;
mod orphans;
mod planning;
mod pool;
mod progress;
mod rejects;
mod report;
mod retries;
mod schedule;
mod selection;
mod slicing;
mod state;
mod status;
mod throttle;
mod transfer;
mod watermark;

pub use compare::{ColumnDifference, Comparison, Difference, Example};
pub use copy::{Connectors, copy, is_locked_out};
pub use crew::{Copied, Crew, Errand, Order, Spread, Stage, run_errand};
pub use finished::is_needed as appends;
pub use follow::{Counts, Retained, StreamReport, StreamStatus, cutover, follow, verify};
pub use masking::RememberedMask;
pub use progress::{Phase, Progress, Reading, Resumption, TableProgress};
pub use report::{Adjusted, ColumnMapping, Failed, LeftOut, NotCarried, Refused, Report, TableReport};
pub use status::{Reset, Status, TableStatus, reset, status};
