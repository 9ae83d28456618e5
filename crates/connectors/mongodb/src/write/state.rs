//! Pipelines' saved state: a document for each entry.

use mongodb::bson::{Document, doc};
use rowferry_core::{Entry, Result, StateChange};

use super::send::Channel;
use crate::server::Server;

/// It holds the locks too. It is never dropped, since another run could be taking one just then.
pub const COLLECTION: &str = "_rowferry_state";

pub fn read(server: &Server, pipeline: &str) -> Result<Vec<Entry>> {
    let filter = doc! {"_id.pipeline": pipeline, "value": {"$exists": true}};
    let entry = |document: &Document| {
        let id = document.get_document("_id").ok()?;
        let [table, name, value] = [id.get_str("table"), id.get_str("name"), document.get_str("value")];
        Some(Entry { table: table.ok()?.into(), name: name.ok()?.into(), value: value.ok()?.into() })
    };
    Ok(server.list(&doc! {"find": COLLECTION, "filter": filter}, true)?.iter().filter_map(entry).collect())
}

pub fn change(channel: &mut Channel, pipeline: &str, changes: &[StateChange]) -> Result<()> {
    let is_put = |change: &StateChange| matches!(change, StateChange::Put(_));
    let statement = |change: &StateChange| match change {
        StateChange::Put(Entry { table, name, value }) => {
            doc! {"q": {"_id": {"pipeline": pipeline, "table": table, "name": name}}, "u": {"value": value}, "upsert": true}
        }
        StateChange::Forget { table, prefix } => {
            let mut filter = doc! {"_id.pipeline": pipeline, "_id.name": {"$regex": format!("^{prefix}")}};
            table.as_ref().map(|table| filter.insert("_id.table", table));
            doc! {"q": filter, "limit": 0}
        }
    };
    for run in changes.chunk_by(|left, right| is_put(left) == is_put(right)).flat_map(|run| run.chunks(1000))
    {
        let statements: Vec<Document> = run.iter().map(statement).collect();
        channel.run(&match is_put(&run[0]) {
            true => doc! {"update": COLLECTION, "updates": statements},
            false => doc! {"delete": COLLECTION, "deletes": statements},
        })?;
    }
    Ok(())
}

/// Makes the changes together, where the server can.
pub fn record(server: &Server, pipeline: &str, changes: &[StateChange]) -> Result<()> {
    let mut channel = Channel::new(server);
    if changes.len() > 1 {
        channel.begin()?;
    }
    change(&mut channel, pipeline, changes)?;
    channel.commit()
}

pub fn forget(server: &Server, pipeline: &str) -> Result<()> {
    let command = doc! {"delete": COLLECTION, "deletes": [{"q": {"_id.pipeline": pipeline}, "limit": 0}]};
    Channel::new(server).run(&command).map(drop)
}
