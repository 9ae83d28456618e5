//! What a source's altered columns mean for the documents that are there.

use mongodb::bson::{Bson, Document, doc};
use rowferry_core::change::{Alteration, TableRequest};
use rowferry_core::{Result, Value, failpoint, short_hash};

use super::Applier;
use crate::server::{number, to_document};
use crate::write::encode::{Encoder, sink_column};

impl Applier<'_> {
    /// Each step can be run again, but not after a later one, so the fence counts them until the next commit.
    pub(super) fn alter(&mut self, collection: &str, request: &TableRequest<'_>) -> Result<()> {
        if request.alterations.is_empty() {
            return Ok(());
        }
        let name = short_hash([collection, &format!("{:?}", request.alterations)]);
        let fence = self.fence()?;
        let done = fence.get_document("alterations").ok().and_then(|all| number(all, &name)).unwrap_or(0);
        for (position, alteration) in request.alterations.iter().enumerate().skip(done as usize) {
            let Some(update) = self.update_for(alteration, request)? else { continue };
            failpoint("before alter");
            self.group.channel.run(&doc! {"update": collection, "updates": [update]})?;
            self.update_fence(doc! {"$set": {format!("alterations.{name}"): position as i64 + 1}})?;
            failpoint("after alter");
        }
        Ok(())
    }

    fn update_for(&self, alteration: &Alteration, request: &TableRequest<'_>) -> Result<Option<Document>> {
        let value_of = |name: &str| doc! {"$getField": {"$literal": name}};
        let with = |name: &str, value: Bson, input: Bson| doc! {"$setField": {"field": {"$literal": name}, "input": input, "value": value}};
        let without = |name: &str| with(name, "$$REMOVE".into(), "$$ROOT".into());
        let has = |name: &str| doc! {"$expr": {"$ne": [{"$type": value_of(name)}, "missing"]}};
        let (filter, document) = match alteration {
            Alteration::Renamed { from, to } => {
                (has(from), with(to, value_of(from).into(), without(from).into()))
            }
            Alteration::Dropped(name) if self.options.follows_drops => (has(name), without(name)),
            Alteration::Added(name) => match self.fill(name, request)? {
                Some(value) => {
                    (Document::new(), with(name, doc! {"$literal": value}.into(), "$$ROOT".into()))
                }
                // A column of this name may have been dropped and kept.
                None => (has(name), without(name)),
            },
            Alteration::Dropped(_) | Alteration::Widened(_) => return Ok(None),
        };
        Ok(Some(doc! {"q": filter, "u": [{"$replaceWith": document}], "multi": true}))
    }

    /// The value that old documents get; `None` for NULL, which a missing field stands for just as well.
    fn fill(&self, name: &str, request: &TableRequest<'_>) -> Result<Option<Bson>> {
        let Some(position) = request.columns.iter().position(|column| column.name == name) else {
            return Ok(None);
        };
        let chosen = request.types.iter().find(|(own, _)| *own == position).map(|(_, name)| *name);
        let column = sink_column(&request.columns[position], chosen)?;
        let fill = (request.fill)(position, &column)?;
        let value = fill.row().first().filter(|value| *value != Value::Null);
        let encoder = Encoder::new(&[column], Vec::new(), self.sink.writer.server.facts.is_plain);
        Ok(to_document(encoder.encode(|_| value, &mut Vec::new())?)?.remove(name))
    }
}
