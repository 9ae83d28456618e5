//! Where bytes come from and go to: paths, pipes, compression, text encodings and publishing.

mod compression;
mod encoding;
mod input;
mod location;
mod output;
mod pipe;
mod work_file;

pub use encoding::{Decoded, byte_order_mark, encode};
pub use input::{Input, Pass};
pub use location::Location;
pub use output::Output;
