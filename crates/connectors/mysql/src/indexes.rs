//! A table's indexes, and which of them can be dropped for a load and made again exactly.

use rowferry_core::Result;
use rowferry_sql::{Dialect, Rebuildable, Row, TableId};

use crate::dialect::MySqlDialect;
use crate::protocol::{text, unless_denied};
use crate::session::MySql;

pub struct Index {
    pub name: String,
    pub parts: Vec<Part>,
    is_unique: bool,
    is_btree: bool,
}

pub struct Part {
    /// Empty for an expression.
    pub column: String,
    pub is_prefix: bool,
    pub is_descending: bool,
    is_nullable: bool,
}

impl Index {
    pub fn is_primary(&self) -> bool {
        self.name == "PRIMARY"
    }

    /// The index in which InnoDB keeps the rows.
    pub fn clustered(indexes: &[Index]) -> Option<&Index> {
        let is_whole = |part: &Part| !(part.column.is_empty() || part.is_prefix || part.is_nullable);
        let can_stand_in =
            |index: &&Index| index.is_unique && index.is_btree && index.parts.iter().all(is_whole);
        indexes.iter().find(|index| index.is_primary()).or_else(|| indexes.iter().find(can_stand_in))
    }

    fn starts_with(&self, columns: &[String]) -> bool {
        self.parts.len() >= columns.len()
            && self
                .parts
                .iter()
                .zip(columns)
                .all(|(part, column)| part.column.to_lowercase() == column.to_lowercase())
    }
}

pub fn show_indexes(table: String) -> String {
    format!("SHOW INDEX FROM {table}")
}

impl MySql {
    /// In the table's own order, which information_schema does not keep.
    pub fn indexes(&mut self, id: &TableId) -> Result<Vec<Index>> {
        self.indexes_of(&[id])?.remove(0)
    }

    pub fn indexes_of(&mut self, ids: &[&TableId]) -> Result<Vec<Result<Vec<Index>>>> {
        let replies = self.ask_each(ids, show_indexes)?;
        let index = |rows: &[Row]| Index {
            name: text(&rows[0], 2).to_owned(),
            is_unique: text(&rows[0], 1) == "0",
            is_btree: text(&rows[0], 10) == "BTREE",
            parts: (rows.iter())
                .map(|row| Part {
                    column: text(row, 4).to_owned(),
                    is_descending: text(row, 5) == "D",
                    is_prefix: !text(row, 7).is_empty(),
                    is_nullable: text(row, 9) == "YES",
                })
                .collect(),
        };
        let indexes = |reply| {
            let rows: Vec<Row> = unless_denied(reply)?.unwrap_or_default();
            Ok(rows.chunk_by(|left, right| text(left, 2) == text(right, 2)).map(index).collect())
        };
        Ok(replies.into_iter().map(indexes).collect())
    }
}

/// `definition` is SHOW CREATE TABLE's, and `needed` lists the columns with which some index must start.
pub fn rebuildable(
    dialect: &MySqlDialect,
    id: &TableId,
    definition: &str,
    indexes: &[Index],
    needed: &[Vec<String>],
) -> Vec<Rebuildable> {
    let (table, clustered) = (dialect.table(id), Index::clustered(indexes));
    let rebuild = |index: &Index| {
        let is_needed = needed.iter().any(|columns| index.starts_with(columns));
        if !index.is_btree || is_needed || clustered.is_some_and(|clustered| clustered.name == index.name) {
            return None;
        }
        let name = dialect.quote(&index.name);
        let start = format!("  {}KEY {name} (", if index.is_unique { "UNIQUE " } else { "" });
        let mut lines = definition.split('\n').filter(|line| line.starts_with(&start));
        let line = lines.next().filter(|_| lines.next().is_none())?;
        let restore = format!("ALTER TABLE {table} ADD {}", line.trim_start().trim_end_matches(','));
        let drop = format!("ALTER TABLE {table} DROP KEY {name}");
        only_adds_index(&restore, &table).then(|| Rebuildable { name: index.name.clone(), drop, restore })
    };
    indexes.iter().filter_map(rebuild).collect()
}

/// Whether the statement adds an index of plain columns to the table, and does nothing else.
pub fn only_adds_index(statement: &str, table: &str) -> bool {
    // Not OceanBase's GLOBAL, whose partitions follow on further lines.
    const WORDS: [&str; 11] = [
        "UNIQUE",
        "KEY",
        "DESC",
        "USING",
        "BTREE",
        "COMMENT",
        "KEY_BLOCK_SIZE",
        "IGNORED",
        "INVISIBLE",
        "BLOCK_SIZE",
        "LOCAL",
    ];
    let index = statement.strip_prefix(&format!("ALTER TABLE {table} ADD "));
    index.and_then(without_quoted).is_some_and(|bare| {
        let bare = bare.strip_suffix(" /*!80000 INVISIBLE */").unwrap_or(&bare);
        bare.split([' ', '(', ')', ',', '='])
            .all(|word| WORDS.contains(&word) || word.bytes().all(|byte| byte.is_ascii_digit()))
    })
}

/// Puts a space in place of each quoted name and string; `None` if one is left open.
fn without_quoted(sql: &str) -> Option<String> {
    let (mut bare, mut characters) = (String::new(), sql.chars());
    while let Some(character) = characters.next() {
        if !matches!(character, '`' | '\'') {
            bare.push(character);
            continue;
        }
        loop {
            match characters.next()? {
                '\\' if character == '\'' => drop(characters.next()),
                closing if closing == character => break,
                _ => {}
            }
        }
        bare.push(' ');
    }
    Some(bare)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_may_only_add_an_index() {
        let passes = |rest: &str| only_adds_index(&format!("ALTER TABLE `a`.`t` ADD {rest}"), "`a`.`t`");
        assert!(passes(r"UNIQUE KEY `k``, DROP` (`b` DESC,`c`(5)) COMMENT 'it''s \\' /*!80000 INVISIBLE */"));
        for rest in [
            "KEY `k` (`b`), DROP `c`",
            "KEY `k` ((lower(`b`)))",
            "KEY `k` (`b`) /* ' */, DROP `c` # '",
            "KEY `k",
        ] {
            assert!(!passes(rest), "{rest}");
        }
        assert!(!only_adds_index("ALTER TABLE `a`.`other` ADD KEY `k` (`b`)", "`a`.`t`"));
    }
}
