//! Cuts a collection at sampled values of `_id`.

use mongodb::bson::oid::ObjectId;
use mongodb::bson::{Bson, Document, doc};
use rowferry_core::{Cut, KeyBounds, Result, Slice, Slices};

use super::fields::ID;
use super::query::Query;
use super::scan::Range;
use crate::bson::{self, tag};
use crate::server::{Server, spell};

const SAMPLES_PER_SLICE: usize = 64;
const MOST_SAMPLES: usize = 1 << 16;
/// Added to an ObjectId among saved bounds. Like the server, it puts them after all numbers.
const OBJECT_IDS: i128 = 1 << 96;

pub fn cut(server: &Server, query: &Query, cut: Cut<'_>) -> Result<Slices> {
    let ids = match cut {
        _ if !query.is_ordered => return Ok(Slices::whole(slice(None, None)?)),
        Cut::Again(saved) => saved.bounds.iter().map(|&number| from_number(number)).collect(),
        Cut::Fastest(count) | Cut::Resumable(count) => sample(server, query, count)?,
    };
    let bounds = ids
        .iter()
        .map(to_number)
        .collect::<Option<_>>()
        .filter(|_| !ids.is_empty() || matches!(cut, Cut::Again(_)));
    let starts = [None].into_iter().chain(ids.iter().map(Some));
    let slices = starts.zip(ids.iter().map(Some).chain([None])).map(|(from, to)| slice(from, to));
    Ok(Slices {
        slices: slices.collect::<Result<_>>()?,
        bounds: bounds.map(|bounds| KeyBounds { column: ID.to_owned(), bounds }),
    })
}

/// The server sorts them, since only it knows the order of all types under the collection's collation.
fn sample(server: &Server, query: &Query, count: usize) -> Result<Vec<Bson>> {
    if count < 2 {
        return Ok(Vec::new());
    }
    let size = (count * SAMPLES_PER_SLICE).min(MOST_SAMPLES) as i32;
    let pipeline =
        vec![doc! {"$sample": {"size": size}}, doc! {"$group": {ID: "$_id"}}, doc! {"$sort": {ID: 1}}];
    let command =
        doc! {"aggregate": &query.collection.name, "pipeline": pipeline, "cursor": {}, "allowDiskUse": true};
    let samples = server.list(&command, false)?;
    let mut positions: Vec<usize> =
        (1..count).map(|part| part * samples.len() / count).filter(|&at| at > 0).collect();
    positions.dedup();
    let ids = positions.into_iter().filter_map(|position| samples[position].get(ID).cloned());
    // No range can start at the very end.
    Ok(ids.filter(|id| *id != Bson::MaxKey).collect())
}

fn slice(from: Option<&Bson>, to: Option<&Bson>) -> Result<Slice> {
    let ends = [("from", from), ("to", to)].into_iter();
    let range: Document =
        ends.filter_map(|(end, id)| Some((end.to_owned(), doc! {ID: id?}.into()))).collect();
    spell(&range).map(Slice)
}

pub fn range(slice: &Slice) -> Result<Range> {
    let bytes = bson::parse(&slice.0, tag::DOCUMENT)?;
    let [from, to] =
        ["from", "to"].map(|end| bson::Raw::document(&bytes).get(end).map(|bound| bound.bytes.to_vec()));
    Ok(Range { from, to })
}

fn to_number(id: &Bson) -> Option<i128> {
    match id {
        Bson::Int32(number) => Some((*number).into()),
        Bson::Int64(number) => Some((*number).into()),
        Bson::ObjectId(id) => {
            Some(id.bytes().iter().fold(0, |sum, &byte| sum << 8 | i128::from(byte)) + OBJECT_IDS)
        }
        _ => None,
    }
}

fn from_number(number: i128) -> Bson {
    let bytes = *number.to_be_bytes().last_chunk().expect("16 bytes hold 12");
    i64::try_from(number).map_or(ObjectId::from_bytes(bytes).into(), Bson::Int64)
}
