//! Plans and runs a copy between any source and sink.
