//! Asking about many tables in few round trips.

use std::collections::{BTreeMap, HashMap};

use rowferry_core::{ErrorKind, Result};
use rowferry_sql::{Dialect, Row, Session, TableId};

use crate::protocol::Outgoing;
use crate::session::MySql;

/// What is sent before any reply is read must fit the sockets' buffers, or both ends would wait to write.
const WINDOW_BYTES: usize = 32 << 10;
/// Past this, the whole database is asked about.
const MOST_LISTED_NAMES: usize = 500;

/// A query of information_schema whose rows each belong to a table.
pub struct PerTable<'a> {
    pub columns: &'a str,
    pub view: &'a str,
    /// The view's columns for the table's database and name.
    pub names: [&'a str; 2],
    /// Further conditions, and the order.
    pub rest: &'a str,
}

impl<'a> PerTable<'a> {
    pub fn new(view: &'a str, columns: &'a str) -> Self {
        Self { columns, view, names: ["table_schema", "table_name"], rest: "" }
    }
}

impl MySql {
    /// Sends the queries without waiting for each reply. The server's refusal of one does not stop the others.
    pub fn query_each(&mut self, queries: impl IntoIterator<Item = String>) -> Result<Vec<Result<Vec<Row>>>> {
        let mut queries = queries.into_iter().peekable();
        self.interruptibly(|Self { connection, .. }| {
            let mut replies = Vec::new();
            while queries.peek().is_some() {
                let (mut count, mut bytes) = (0, 0);
                while let Some(query) =
                    queries.next_if(|query| count == 0 || bytes + query.len() <= WINDOW_BYTES)
                {
                    (count, bytes) = (count + 1, bytes + query.len());
                    connection.start(&mut Outgoing::statement(&query))?;
                }
                for _ in 0..count {
                    replies.push(match connection.reply() {
                        Err(error) if error.kind() != ErrorKind::Server => return Err(error),
                        reply => reply.map(|reply| reply.rows),
                    });
                }
            }
            Ok(replies)
        })
    }

    /// The replies to one statement for each table, made of its quoted name.
    pub fn ask_each(
        &mut self,
        ids: &[&TableId],
        statement: impl Fn(String) -> String,
    ) -> Result<Vec<Result<Vec<Row>>>> {
        let statements: Vec<String> = ids.iter().map(|id| statement(self.dialect.table(id))).collect();
        self.query_each(statements)
    }

    /// Each table's rows, from one query for each database.
    pub fn per_table(&mut self, ids: &[&TableId], query: PerTable<'_>) -> Result<Vec<Vec<Row>>> {
        let PerTable { columns, view, names: [schema_column, name_column], rest } = query;
        let mut schemas: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        ids.iter().for_each(|id| schemas.entry(&id.schema).or_default().push(&id.name));
        let mut found: HashMap<(&str, String), Vec<Row>> = HashMap::new();
        for (schema, names) in schemas {
            let literals: Vec<String> = names.iter().map(|name| self.dialect.literal(name)).collect();
            // Only a plain comparison keeps MariaDB from listing the database's folder.
            let among = match &literals[..] {
                [only] => format!("AND {name_column} = {only}"),
                all if all.len() <= MOST_LISTED_NAMES => format!("AND {name_column} IN ({})", all.join(", ")),
                _ => String::new(),
            };
            for mut row in self.query(&format!(
                "SELECT {columns}, {name_column} FROM information_schema.{view} \
                 WHERE {schema_column} = {} {among} {rest}",
                self.dialect.literal(schema)
            ))? {
                let shown = row.pop().flatten().unwrap_or_default();
                let name = if let [only] = names[..] { only.to_owned() } else { shown };
                found.entry((schema, name)).or_default().push(row);
            }
        }
        Ok(ids
            .iter()
            .map(|id| found.get(&(&*id.schema, id.name.clone())).cloned().unwrap_or_default())
            .collect())
    }
}
