//! Compression. Everything but the postscript is a run of chunks, each of at most one block and with a header.

use flate2::{Compress, Decompress, FlushCompress, FlushDecompress, Status};
use rowferry_core::{Error, Result};

use crate::columnar::fault;

/// By their numbers in the postscript.
const CODECS: [(Codec, &str); 6] = [
    (Codec::None, "none"),
    (Codec::Zlib, "zlib"),
    (Codec::Snappy, "snappy"),
    (Codec::Lzo, "lzo"),
    (Codec::Lz4, "lz4"),
    (Codec::Zstd, "zstd"),
];
pub const HEADER_BYTES: u64 = 3;
/// A header has 23 bits for a length.
pub const MOST_BLOCK_BYTES: u64 = 1 << 23;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    None,
    Zlib,
    Snappy,
    Lzo,
    Lz4,
    Zstd,
}

impl Codec {
    pub fn numbered(number: i32) -> Option<Self> {
        CODECS.get(usize::try_from(number).ok()?).map(|(codec, _)| *codec)
    }

    pub fn named(name: &str) -> Option<Self> {
        CODECS.iter().find(|(_, own)| *own == name).map(|(codec, _)| *codec)
    }

    pub fn name(self) -> &'static str {
        CODECS[self as usize].1
    }
}

#[derive(Clone, Copy)]
pub struct Compression {
    pub codec: Codec,
    pub block_bytes: usize,
}

impl Compression {
    /// Appends the bytes as chunks. One that does not shrink is stored as it is.
    pub fn compress(self, bytes: &[u8], out: &mut Vec<u8>) -> Result<()> {
        if self.codec == Codec::None {
            out.extend_from_slice(bytes);
            return Ok(());
        }
        for block in bytes.chunks(self.block_bytes.min(MOST_BLOCK_BYTES as usize - 1)) {
            let packed = self.pack(block)?.filter(|packed| packed.len() < block.len());
            let chunk = packed.as_deref().unwrap_or(block);
            out.extend_from_slice(
                &((chunk.len() as u32) << 1 | u32::from(packed.is_none())).to_le_bytes()[..3],
            );
            out.extend_from_slice(chunk);
        }
        Ok(())
    }

    fn pack(self, block: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(match self.codec {
            Codec::None => None,
            Codec::Zlib => {
                let (mut deflater, mut packed) =
                    (Compress::new(flate2::Compression::new(2), false), Vec::with_capacity(block.len()));
                let status =
                    deflater.compress_vec(block, &mut packed, FlushCompress::Finish).map_err(fault)?;
                (status == Status::StreamEnd).then_some(packed)
            }
            Codec::Snappy => Some(snap::raw::Encoder::new().compress_vec(block).map_err(fault)?),
            Codec::Lzo => Some(super::lzo::compress(block)),
            Codec::Lz4 => Some(lz4_flex::block::compress(block)),
            Codec::Zstd => Some(zstd::bulk::compress(block, 1).map_err(fault)?),
        })
    }

    pub fn unpack(self, chunk: &[u8]) -> Result<Vec<u8>> {
        let most = self.block_bytes;
        let block = match self.codec {
            Codec::None => None,
            Codec::Zlib => {
                let mut block = Vec::with_capacity(most + 1);
                let status =
                    Decompress::new(false).decompress_vec(chunk, &mut block, FlushDecompress::Finish);
                matches!(status, Ok(Status::StreamEnd)).then_some(block)
            }
            Codec::Snappy if snap::raw::decompress_len(chunk).is_ok_and(|length| length > most) => None,
            Codec::Snappy => snap::raw::Decoder::new().decompress_vec(chunk).ok(),
            Codec::Lzo => lzokay_native::decompress_all(chunk, None).ok(),
            Codec::Lz4 => lz4_flex::block::decompress(chunk, most).ok(),
            Codec::Zstd => zstd::bulk::decompress(chunk, most).ok(),
        };
        let mut block = block.filter(|block| block.len() <= most).ok_or_else(|| {
            Error::data(format!("it is damaged: a block is not valid {}", self.codec.name()))
        })?;
        block.shrink_to_fit();
        Ok(block)
    }
}
