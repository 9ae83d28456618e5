//! What a logged statement does to tables.
//!
//! The server has accepted every statement that gets here, so nothing is validated. Whatever is not understood is
//! never guessed at: it makes its table one that must be copied afresh, and has no effect on any other.

mod alter;
mod column;
mod fill;
mod parser;
mod statement;
mod step;
mod widening;

pub use alter::{Altered, Collations, altered, created};
pub use parser::Logged;
pub use statement::{Creation, Statement};
pub use step::Step;
pub use widening::has_same_columns;
