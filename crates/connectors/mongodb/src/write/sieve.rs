//! Takes out of a merge's chunk what the collection has already. To look a document up costs the server less than
//! an update that changes nothing, or an insert that it refuses.

use std::collections::HashMap;

use mongodb::bson::doc;
use mongodb::options::RunCursorCommandOptions;
use rowferry_core::Result;

use super::chunk::Chunk;
use super::writer::{Action, Target};
use crate::bson::{Raw, put, put_array, put_document};
use crate::read::fields::ID;
use crate::server::{Server, documents, extended};

/// A look pays if it spares one statement in so many.
const WORTHWHILE_SHARE: usize = 4;
/// How many chunks go unseen after a look that has not paid.
const PAUSE: usize = 8;

#[derive(Default)]
pub struct Sieve {
    pause: usize,
}

impl Sieve {
    /// What is left to do. Every earlier statement about these keys must have been confirmed.
    pub fn sift(&mut self, server: &Server, target: &Target, chunk: Chunk) -> Result<Chunk> {
        if self.pause > 0 {
            self.pause -= 1;
            return Ok(chunk);
        }
        let is_needed = match needed(server, target, &chunk) {
            // A value that is no `_id` is then refused with its own row.
            Err(error) if error.code().is_some() && !error.is_transient() => vec![true; chunk.len()],
            outcome => outcome?,
        };
        let spared = is_needed.iter().filter(|&&is_needed| !is_needed).count();
        if spared * WORTHWHILE_SHARE < chunk.len() {
            self.pause = PAUSE;
        }
        Ok(if spared == 0 { chunk } else { chunk.only(&is_needed) })
    }
}

/// For each statement, whether it might change something. Of those about one key, only the first can be spared.
fn needed(server: &Server, target: &Target, chunk: &Chunk) -> Result<Vec<bool>> {
    let mut positions = HashMap::with_capacity(chunk.len());
    let mut find = doc! {"find": &target.collection, "batchSize": chunk.len() as i32 + 1};
    if target.action == Action::AddMissing {
        find.insert("projection", doc! {ID: 1});
    }
    let ids = |out: &mut Vec<u8>| {
        let ids = (0..chunk.len()).filter_map(|at| Some((at, Raw::document(chunk.document(at)).get(ID)?)));
        for (number, (position, id)) in ids.enumerate() {
            put(out, itoa::Buffer::new().format(number), id);
            positions.entry((id.tag, id.bytes)).or_insert(position);
        }
    };
    let filter = |out: &mut Vec<u8>| put_document(out, ID, |out| put_array(out, "$in", ids));
    let command = extended(&find, |out| put_document(out, "filter", filter))?;
    let mut is_needed = vec![true; chunk.len()];
    let mut cursor = server.cursor(command, RunCursorCommandOptions::default(), true)?;
    while let Some(batch) = cursor.next()? {
        for stored in documents(&batch)? {
            let stored = stored?;
            if let Some(&at) = Raw::document(stored).get(ID).and_then(|id| positions.get(&(id.tag, id.bytes)))
            {
                is_needed[at] = target.action != Action::AddMissing && stored != chunk.document(at);
            }
        }
    }
    Ok(is_needed)
}
