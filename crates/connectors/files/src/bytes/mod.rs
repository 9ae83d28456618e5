//! Where bytes come from and go to: paths, pipes, compression, text encodings and publishing.

mod compression;
mod encoding;
mod input;
mod location;
mod output;
mod pipe;
mod ranges;
mod trace;
mod work_file;

pub use encoding::{Decoded, byte_order_mark, encode};
pub use input::{Input, Pass};
pub use location::Location;
pub use output::Output;
pub use ranges::Ranges;
pub use trace::Trace;
pub use work_file::{MOST_NAME_BYTES, folder_of, is_named_by, sync_folder};
