//! How SQLite declares the parts of a table.

use rowferry_core::design::Identity;
use rowferry_core::{ColumnType, Kind};
use rowferry_sql::{Ddl, Dialect, Layout, Numbered, Numbering, Style, TableId};

use crate::ENGINE;
use crate::dialect::SqliteDialect;
use crate::types::{Declared, fits_a_number};

impl Ddl for SqliteDialect {
    fn style(&self) -> Style {
        Style {
            flavour: ENGINE,
            layout: Layout::Fixed,
            is_untyped: true,
            has_shared_check_names: false,
            reserves_index_name: |name| name.starts_with("sqlite_"),
        }
    }

    /// Only the rowid is numbered. It takes AUTOINCREMENT to go on from beyond the greatest one.
    fn numbering(
        &self,
        Numbered { table, column, identity, is_whole_key, .. }: &Numbered<'_>,
    ) -> Option<Numbering> {
        if !is_whole_key
            || identity.step < 0
            || !Declared::of(&column.column_type)?.name.eq_ignore_ascii_case("INTEGER")
        {
            return None;
        }
        let Some(next) = identity.next else { return Some(Numbering::default()) };
        let (last, name) = ((next - 1).clamp(0, i64::MAX.into()), self.literal(&table.name));
        let statements = vec![
            format!("DELETE FROM sqlite_sequence WHERE name = {name}"),
            format!(
                "INSERT INTO sqlite_sequence SELECT {name}, max({last}, coalesce(max({}), 0)) FROM {}",
                self.quote(&column.name),
                self.table(table)
            ),
        ];
        Some(Numbering { in_key: "AUTOINCREMENT".to_owned(), statements, ..Numbering::default() })
    }

    /// Only a table with AUTOINCREMENT has a counter.
    fn number_from(&self, table: &TableId, _: &str, identity: Identity, next: i128) -> Option<String> {
        let (last, name) = (i64::try_from(next - 1).ok()?, self.literal(&table.name));
        identity.next.map(|_| format!("UPDATE sqlite_sequence SET seq = {last} WHERE name = {name}"))
    }

    fn can_refer(&self, _child: &ColumnType, _parent: &ColumnType) -> bool {
        true
    }

    fn index_prefixes(&self, types: &[&ColumnType]) -> Option<Vec<Option<u32>>> {
        Some(vec![None; types.len()])
    }

    fn operand(&self, name: &str, kind: &Kind, _created: &ColumnType) -> Option<String> {
        let is_kept_as_text = match kind {
            Kind::Decimal { .. } => !fits_a_number(kind),
            _ => matches!(kind, Kind::Numeric | Kind::Int { bits: 64, signed: false }),
        };
        (!is_kept_as_text).then(|| name.to_owned())
    }
}
