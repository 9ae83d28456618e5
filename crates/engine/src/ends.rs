//! Says at which end an error arose.

use rowferry_core::Error;

pub(crate) fn in_source(error: Error) -> Error {
    error.context("source")
}

pub(crate) fn in_sink(error: Error) -> Error {
    error.context("sink")
}
