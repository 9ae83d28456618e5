//! Row images into the very values that a snapshot gives.

mod cells;
mod json;
mod map;
mod numbers;
mod text;

pub use cells::{Image, Plan, Scratch};
pub use numbers::from_unix_micros;
pub use text::{Encoding, Pages, Recoder, most_bytes_per_character};
