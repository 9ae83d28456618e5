//! All that Rowferry needs of the operating system beyond the standard library's portable part.
//!
//! A port is another implementation of the items below. `.ci/run` fails on such code anywhere else.

#[cfg(not(unix))]
compile_error!(
    "Rowferry builds on Unix only. On Windows, build it in WSL or use the container: see docs/installing.md"
);

mod files;
mod processes;
mod streams;

pub use files::{
    FileId, Opening, Positioned, Stamp, check_writable, copy_owner, create_private_folder, has_trusted_owner,
    is_private, make_folder_private, path_from_bytes, private_temporary_folder, stamp, start_writeback,
};
pub use processes::{
    PATH_LIST_SEPARATOR, ask_self_to_stop, ask_to_stop, host_name, on_stop_signal, overwrite_title,
    own_command, shell_command,
};
pub(crate) use processes::{detach, kill_group};
pub use streams::{
    Direction, Duplex, channel_to_child, create_named_pipe, is_ready, open_unless_unread, standard_input,
    standard_output, unblocked_output,
};
