//! Where bytes come from and go to: paths, objects, pipes, compression, text encodings and publishing.

#[cfg_attr(not(feature = "s3"), allow(dead_code))]
mod bucket;
mod compression;
mod download;
mod encoding;
mod input;
mod location;
mod output;
mod parked;
mod pipe;
mod ranges;
mod trace;
mod tree;
mod work_file;

#[cfg(feature = "s3")]
pub use bucket::{ACCESS_DENIED, Bucket, HEAD_BYTES, Stat, Upload};
pub use bucket::{Extent, Object, Pending, is_denied};
pub use encoding::{Decoded, byte_order_mark, encode};
#[cfg(feature = "s3")]
pub use input::changed_meanwhile;
pub use input::{Input, Pass};
pub use location::Location;
pub use output::{Output, written_meanwhile};
pub use parked::Parked;
pub use ranges::Ranges;
pub use rowferry_local::{folder_of, sync_folder};
pub use trace::Trace;
pub use tree::{Child, Sort, remove_all, settle_names_beside};
pub use work_file::{MOST_NAME_BYTES, WORK_SUFFIX, WorkFile};
