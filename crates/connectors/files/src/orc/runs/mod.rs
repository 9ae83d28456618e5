//! ORC's run-length encodings of bytes, bits and integers.

mod decode;
mod encode;

pub use decode::{Bits, ByteRuns, Integers};
pub use encode::{RUN_LENGTH, write_bits, write_bytes, write_integers, write_signed_varint};

/// The widths in bits that a run's header can name, by their codes.
const WIDTHS: [u32; 32] = [
    1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 26, 28, 30, 32,
    40, 48, 56, 64,
];

/// The top two bits of a run's header, in version 2.
mod run {
    pub const SHORT_REPEAT: u8 = 0;
    pub const DIRECT: u8 = 1;
    pub const PATCHED_BASE: u8 = 2;
    pub const DELTA: u8 = 3;
}
