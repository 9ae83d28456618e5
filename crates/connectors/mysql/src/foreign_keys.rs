//! The foreign keys that point at a table. The catalog shows only those of tables on which the user has a right.

use std::collections::{BTreeSet, HashMap, HashSet};

use rowferry_core::Result;
use rowferry_sql::{Dialect, ForeignKey, HiddenKey, Row, Session, TableId};

use crate::protocol::{number, text, unless_refused};
use crate::session::MySql;

pub const FOREIGN_KEY_COLUMNS: &str = "table_schema, table_name, constraint_name, column_name, referenced_table_schema, \
    referenced_table_name, referenced_column_name";
pub const ONLY_FOREIGN_KEYS: &str = "AND referenced_table_name IS NOT NULL ORDER BY ordinal_position";
/// InnoDB's flags for ON DELETE CASCADE and SET NULL.
const ACTS_ON_DELETE: u32 = 1 | 2;

#[derive(Default)]
pub struct Referrers {
    /// The table's own keys included.
    pub seen: Vec<ForeignKey>,
    pub hidden: Vec<HiddenKey>,
}

/// InnoDB's keys to a table, by its `database/name`: each with its child's, and whether it acts on a delete.
type Listed = HashMap<String, Vec<(String, bool)>>;

impl MySql {
    /// `have_triggers` has one answer for each table.
    pub fn references_to(&mut self, ids: &[&TableId], have_triggers: &[bool]) -> Result<Vec<Referrers>> {
        let listed = self.innodb_keys()?;
        // Without a data dictionary, the query opens every table on the server.
        let may_be_parent = |id: &&&TableId| {
            self.server().is_mysql_from([8, 0, 0])
                || listed.as_ref().is_none_or(|listed| listed.contains_key(&self.innodb_name(id)))
        };
        let schemas: BTreeSet<String> =
            ids.iter().filter(may_be_parent).map(|id| self.dialect.literal(&id.schema)).collect();
        let mut by_parent: HashMap<TableId, Vec<ForeignKey>> = HashMap::new();
        if !schemas.is_empty() {
            let rows = self.query(&format!(
                "SELECT {FOREIGN_KEY_COLUMNS} FROM information_schema.key_column_usage \
                 WHERE referenced_table_schema IN ({}) \
                 AND table_schema NOT IN ('information_schema', 'mysql', 'performance_schema', 'sys') {ONLY_FOREIGN_KEYS}",
                Vec::from_iter(schemas).join(", ")
            ))?;
            foreign_keys(rows)
                .into_iter()
                .for_each(|key| by_parent.entry(key.parent.clone()).or_default().push(key));
        }
        let is_in_doubt = |(id, has_triggers): &(&&TableId, &bool)| {
            listed.is_none() && !by_parent.contains_key(**id) && !**has_triggers
        };
        let doubted: Vec<&TableId> =
            ids.iter().zip(have_triggers).filter(is_in_doubt).map(|(id, _)| *id).collect();
        let cascading = self.whose_deletes_reach_further(&doubted)?;
        let referrers = |id: &&TableId| {
            let seen = by_parent.remove(*id).unwrap_or_default();
            let hidden = match &listed {
                Some(listed) => {
                    self.unseen(listed.get(&self.innodb_name(id)).map_or(&[], Vec::as_slice), &seen)
                }
                None if cascading.contains(id) => vec![HiddenKey { child: None, acts_on_delete: true }],
                None => Vec::new(),
            };
            Referrers { seen, hidden }
        };
        Ok(ids.iter().map(referrers).collect())
    }

    /// A right over some columns shows only some of a child's keys, so they are counted.
    fn unseen(&self, all: &[(String, bool)], seen: &[ForeignKey]) -> Vec<HiddenKey> {
        let seen: Vec<String> = seen.iter().map(|key| self.innodb_name(&key.child)).collect();
        let is_hidden = |(child, _): &&(String, bool)| {
            all.iter().filter(|(own, _)| own == child).count()
                > seen.iter().filter(|own| *own == child).count()
        };
        let hidden = |(child, acts_on_delete): &(String, bool)| HiddenKey {
            child: child
                .split_once('/')
                .map(|(schema, name)| TableId { schema: schema.into(), name: name.into() }),
            acts_on_delete: *acts_on_delete,
        };
        all.iter().filter(is_hidden).map(hidden).collect()
    }

    /// MariaDB opens each table that a DELETE could change, even to explain it, and counts them for the session.
    fn whose_deletes_reach_further<'a>(&mut self, ids: &[&'a TableId]) -> Result<HashSet<&'a TableId>> {
        if !self.server().is_mariadb {
            return Ok(HashSet::new());
        }
        let probe = |id: &&TableId| {
            let explain = format!("EXPLAIN DELETE FROM {} WHERE 0", self.dialect.table(id));
            let count = "SHOW SESSION STATUS LIKE 'Table_open_cache_hits'".to_owned();
            // The first time, it may open tables of statistics too.
            [explain.clone(), count.clone(), explain, count]
        };
        let replies = self.query_each(ids.iter().flat_map(probe).collect())?;
        let hits = |reply: &Result<Vec<Row>>| number::<u64>(reply.as_ref().ok()?.first()?, 1);
        let opens_others = |[_, before, explained, after]: &[Result<Vec<Row>>; 4]| {
            explained.is_ok()
                && hits(before).zip(hits(after)).is_some_and(|(before, after)| after > before + 1)
        };
        Ok(ids
            .iter()
            .zip(replies.as_chunks().0)
            .filter(|(_, own)| opens_others(own))
            .map(|(id, _)| *id)
            .collect())
    }

    fn innodb_name(&self, id: &TableId) -> String {
        self.folded(&format!("{}/{}", id.schema, id.name))
    }

    fn folded(&self, name: &str) -> String {
        if self.server().folds_names { name.to_lowercase() } else { name.to_owned() }
    }

    /// All the server's keys; `None` where that takes PROCESS, and the user lacks it.
    fn innodb_keys(&mut self) -> Result<Option<Listed>> {
        // Without a data dictionary, names are spelt as those of files.
        let [parent, child] = ["ref_name", "for_name"].map(|column| {
            let [schema, name] = [1, -1].map(|end| {
                format!("CONVERT(CONVERT(CAST(SUBSTRING_INDEX({column}, '/', {end}) AS BINARY) USING filename) USING utf8mb4)")
            });
            format!("CONCAT({schema}, '/', {name})")
        });
        let query = match self.server() {
            server if server.is_oceanbase => return Ok(None),
            server if server.is_mysql_from([8, 0, 0]) => {
                "SELECT ref_name, for_name, type FROM information_schema.innodb_foreign".to_owned()
            }
            _ => format!("SELECT {parent}, {child}, type FROM information_schema.innodb_sys_foreign"),
        };
        let reply = unless_refused(self.connection.run(&query))?.filter(|reply| reply.warning_count == 0);
        Ok(reply.map(|reply| {
            let mut listed = Listed::new();
            for row in &reply.rows {
                let acts_on_delete = number(row, 2).is_none_or(|flags: u32| flags & ACTS_ON_DELETE != 0);
                listed
                    .entry(self.folded(text(row, 0)))
                    .or_default()
                    .push((self.folded(text(row, 1)), acts_on_delete));
            }
            listed
        }))
    }
}

pub fn foreign_keys(mut rows: Vec<Row>) -> Vec<ForeignKey> {
    rows.sort_by(|left, right| left.iter().take(3).cmp(right.iter().take(3)));
    let key = |parts: &[Row]| {
        let cell = |position| text(&parts[0], position).to_owned();
        let cells = |position| parts.iter().map(|part| text(part, position).to_owned()).collect();
        ForeignKey {
            name: cell(2),
            child: TableId { schema: cell(0), name: cell(1) },
            child_columns: cells(3),
            parent: TableId { schema: cell(4), name: cell(5) },
            parent_columns: cells(6),
            is_deferred: false,
            // Adding a checked foreign key copies the table, which is slower than loading through it.
            rebuild: None,
            unchecked: None,
        }
    };
    rows.chunk_by(|left, right| left.iter().take(3).eq(right.iter().take(3))).map(key).collect()
}
