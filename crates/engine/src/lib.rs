//! Plans and runs a copy between any source and sink. It names no connector.
//!
//! [`copy`] goes through the steps: `mapping` matches the two ends, `transfer` runs readers and writers
//! side by side, and `funnel` carries batches between them.

mod copy;
mod funnel;
mod mapping;
mod progress;
mod report;
mod throttle;
mod transfer;

pub use copy::{Connectors, copy};
pub use progress::{Phase, Progress};
pub use report::{Adjusted, ColumnMapping, Refused, Report, TableReport};
