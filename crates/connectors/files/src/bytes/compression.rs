use std::io::{self, Read, Write};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    pub fn of_extension(extension: &str) -> Option<Self> {
        match extension {
            "gz" | "gzip" => Some(Compression::Gzip),
            "zst" | "zstd" => Some(Compression::Zstd),
            _ => None,
        }
    }

    /// Reads every member or frame, since each append adds one. Input that is cut short is an error.
    pub fn reader<'a>(self, compressed: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Compression::Gzip => Box::new(flate2::read::MultiGzDecoder::new(compressed)),
            Compression::Zstd => Box::new(zstd::Decoder::new(compressed)?),
        })
    }

    pub fn compressor(self) -> io::Result<Compressor> {
        Ok(match self {
            Compression::Gzip => Compressor::Gzip(flate2::write::GzEncoder::new(Vec::new(), GZIP_LEVEL)),
            Compression::Zstd => {
                let mut encoder = zstd::Encoder::new(Vec::new(), zstd::DEFAULT_COMPRESSION_LEVEL)?;
                encoder.include_checksum(true)?;
                Compressor::Zstd(encoder)
            }
        })
    }
}

/// Compression is the slowest part of such a copy, and higher levels buy little for their time.
const GZIP_LEVEL: flate2::Compression = flate2::Compression::new(3);

/// Compresses into memory, so that dropping it after a failure cannot give a stream a valid ending.
pub enum Compressor {
    Gzip(flate2::write::GzEncoder<Vec<u8>>),
    Zstd(zstd::Encoder<'static, Vec<u8>>),
}

impl Compressor {
    /// Returns the compressed bytes that are ready; the caller takes them out.
    pub fn compress(&mut self, bytes: &[u8]) -> io::Result<&mut Vec<u8>> {
        match self {
            Compressor::Gzip(encoder) => encoder.write_all(bytes).map(|()| encoder.get_mut()),
            Compressor::Zstd(encoder) => encoder.write_all(bytes).map(|()| encoder.get_mut()),
        }
    }

    pub fn finish(self) -> io::Result<Vec<u8>> {
        match self {
            Compressor::Gzip(encoder) => encoder.finish(),
            Compressor::Zstd(encoder) => encoder.finish(),
        }
    }
}
