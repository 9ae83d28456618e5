//! Reads one stripe, in batches of a bounded size.

use std::collections::HashMap;
use std::ops::Range;

use prost::Message;
use rowferry_core::{Error, Result};

use super::Orc;
use super::clock::Clock;
use super::codec::Compression;
use super::decode::{Decoder, Stripe, nulls_of};
use super::proto::{self, StreamKind, Type, TypeKind};
use super::runs::Bits;
use super::stream::{Stream, damaged};
use crate::bytes::Ranges;
use crate::columnar::{
    Arrays, BATCH_BYTES, BATCH_ROWS, MOST_FOOTER_BYTES, MOST_VALUE_BYTES, Window, too_large,
};

pub struct Batches {
    /// Of whole rows.
    presence: Option<Bits>,
    columns: Vec<Decoder>,
    rows_left: u64,
}

/// A footer of the file or of a stripe.
pub fn message<M: Message + Default>(
    file: &Ranges,
    extent: Range<u64>,
    compression: Compression,
) -> Result<M> {
    let mut stream = Stream::new(Window::over(file, vec![extent])?.remove(0), compression);
    let mut bytes = Vec::new();
    if stream.append_some(MOST_FOOTER_BYTES as usize, &mut bytes)? {
        return Err(Error::data("a footer is over the limit of 256 MiB"));
    }
    M::decode(&*bytes).map_err(|_| damaged("a footer cannot be decoded"))
}

/// The numbers of a column and of all its parts.
fn ids_below(types: &[Type], id: u32) -> Range<u32> {
    id..types[id as usize].subtypes.last().map_or(id + 1, |&last| ids_below(types, last).end)
}

impl Batches {
    pub fn new(orc: &Orc, file: &Ranges, place: &proto::Stripe, columns: &[usize]) -> Result<Self> {
        let (types, compression) = (&*orc.footer.types, orc.compression);
        let footer_start = place.offset + place.index_length + place.data_length;
        let footer: proto::StripeFooter =
            message(file, footer_start..footer_start + place.footer_length, compression)?;
        let has_rows_of_structs = types[0].kind() == TypeKind::Struct;
        let ids: Vec<u32> = columns
            .iter()
            .map(|&column| if has_rows_of_structs { types[0].subtypes[column] } else { 0 })
            .collect();
        let mut is_read = vec![false; types.len()];
        ids.iter().flat_map(|&id| ids_below(types, id)).chain([0]).for_each(|id| is_read[id as usize] = true);

        let (mut keys, mut extents, mut offset) = (Vec::new(), Vec::new(), place.offset);
        for stream in &footer.streams {
            let end = offset.checked_add(stream.length).filter(|&end| end <= footer_start);
            let end = end.ok_or_else(|| damaged("a column lies outside its stripe"))?;
            if let (Ok(kind), Some(true)) =
                (StreamKind::try_from(stream.kind), is_read.get(stream.column as usize))
                && stream.length > 0
            {
                keys.push((stream.column, kind));
                extents.push(offset..end);
            }
            offset = end;
        }
        let streams = Window::over(file, extents)?.into_iter().map(|window| Stream::new(window, compression));
        let mut stripe = Stripe {
            types,
            encodings: footer.encodings,
            streams: HashMap::from_iter(keys.into_iter().zip(streams)),
            clock: Clock::in_zone(&footer.writer_zone, orc.footer.writer() == 0),
        };
        let columns = ids.iter().map(|&id| Decoder::new(id, &mut stripe)).collect::<Result<_>>()?;
        Ok(Self { presence: stripe.presence(0), columns, rows_left: place.row_count })
    }

    fn read(&mut self) -> Result<Arrays> {
        let mut count = self.rows_left.min(BATCH_ROWS as u64);
        loop {
            let weights = self.columns.iter_mut().map(|column| column.weigh(count));
            let weights: Vec<u64> = weights.collect::<Result<_>>()?;
            if count > 1 && weights.iter().copied().fold(0, u64::saturating_add) > BATCH_BYTES {
                count /= 2;
            } else if weights.iter().any(|&bytes| bytes > MOST_VALUE_BYTES as u64) {
                return Err(too_large());
            } else {
                break;
            }
        }
        self.rows_left -= count;
        let nulls = nulls_of(self.presence.as_mut(), count as usize, None)?;
        self.columns.iter_mut().map(|column| column.read(count as usize, nulls.as_ref())).collect()
    }
}

impl Iterator for Batches {
    type Item = Result<Arrays>;

    fn next(&mut self) -> Option<Self::Item> {
        (self.rows_left > 0).then(|| self.read())
    }
}
