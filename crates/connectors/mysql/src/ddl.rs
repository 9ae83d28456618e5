//! How MySQL and MariaDB declare the parts of a table.

use rowferry_core::design::Identity;
use rowferry_core::{ColumnType, Kind};
use rowferry_sql::{Constant, Ddl, Dialect, Layout, Numbered, Numbering, Style, TableId};

use crate::dialect::MySqlDialect;
use crate::server::Server;
use crate::types::{self, Declared};

const MOST_KEY_BYTES: u32 = 3072;
/// Enough to tell values apart, and far from any limit.
const LONGEST_PREFIX: u32 = 255;
/// The most that a part takes which is no string.
const OTHER_PART_BYTES: u32 = 32;

fn is_large_object(declared: &Declared<'_>) -> bool {
    declared.name.ends_with("text") || declared.name.ends_with("blob")
}

/// For a string: the bytes of a character, and its length unless it lies outside the row.
fn string_size(column_type: &ColumnType) -> Option<(u32, Option<u32>)> {
    let declared = Declared::of(column_type).filter(|declared| declared.name != "set")?;
    let (unit, length) = match column_type.kind {
        Kind::Text { max_chars, .. } => (4, max_chars),
        Kind::Bytes { max_bytes, .. } => (1, max_bytes),
        _ => return None,
    };
    Some((unit, length.filter(|_| !is_large_object(&declared))))
}

impl Ddl for MySqlDialect {
    fn style(&self) -> Style {
        Style {
            flavour: match &self.server {
                Server { is_mariadb: true, .. } => "mariadb",
                Server { is_oceanbase: true, .. } => "oceanbase",
                _ => "mysql",
            },
            layout: Layout::Clauses,
            is_untyped: false,
            has_shared_check_names: !self.server.is_mariadb,
            reserves_index_name: |name| name.eq_ignore_ascii_case("primary"),
        }
    }

    fn numbering(
        &self,
        Numbered { column, identity, leads_an_index, .. }: &Numbered<'_>,
    ) -> Option<Numbering> {
        let is_possible = matches!(column.kind(), Kind::Int { .. }) && !column.nullable && *leads_an_index;
        (is_possible && identity.step > 0).then(|| Numbering {
            in_column: "AUTO_INCREMENT".to_owned(),
            in_options: identity
                .next
                .filter(|&next| next > 1)
                .map(|next| format!("AUTO_INCREMENT={next}"))
                .unwrap_or_default(),
            ..Numbering::default()
        })
    }

    fn altered_type(
        &self,
        old: &ColumnType,
        source: &ColumnType,
        wide: Option<ColumnType>,
        is_key: bool,
    ) -> Option<ColumnType> {
        types::altered(old, source, wide, is_key, &self.server)
    }

    fn number_from(&self, table: &TableId, _: &str, _: Identity, next: i128) -> Option<String> {
        (next > 0).then(|| format!("ALTER TABLE {} AUTO_INCREMENT = {next}", self.table(table)))
    }

    fn can_refer(&self, child: &ColumnType, parent: &ColumnType) -> bool {
        let Some((own, other)) = Declared::of(child).zip(Declared::of(parent)) else { return false };
        match (string_size(child), string_size(parent)) {
            (Some((unit, Some(_))), Some((other_unit, Some(_)))) => {
                unit == other_unit && own.collation == other.collation
            }
            (None, None) => {
                own.name == other.name && child.kind == parent.kind && own.collation == other.collation
            }
            _ => false,
        }
    }

    fn index_prefixes(&self, types: &[&ColumnType]) -> Option<Vec<Option<u32>>> {
        let is_opaque = |own: &&ColumnType| {
            Declared::of(own)
                .is_none_or(|declared| declared.is_geometry() || matches!(declared.name, "json" | "vector"))
        };
        if types.iter().any(is_opaque) {
            return None;
        }
        let sizes: Vec<_> = types.iter().map(|own| string_size(own)).collect();
        let bytes = |size: &Option<(u32, Option<u32>)>| {
            size.map_or(Some(OTHER_PART_BYTES), |(unit, length)| length?.checked_mul(unit))
        };
        let total = sizes.iter().try_fold(0u32, |total, size| total.checked_add(bytes(size)?));
        let fits = total.is_some_and(|total| total <= MOST_KEY_BYTES);
        let prefix = |size: Option<(u32, Option<u32>)>| {
            let (unit, length) = size.filter(|_| !fits)?;
            let share = (MOST_KEY_BYTES / types.len() as u32 / unit).min(LONGEST_PREFIX);
            length.is_none_or(|length| length > share).then_some(share)
        };
        Some(sizes.into_iter().map(prefix).collect())
    }

    /// MariaDB hashes long values by itself.
    fn unique_long_values(&self, columns: &[(String, bool)]) -> Option<String> {
        let must_hash = self.server.is_mysql_from([8, 0, 13]);
        let part = |(name, is_long): &(String, bool)| {
            if *is_long && must_hash { format!("(UNHEX(SHA2({name}, 256)))") } else { name.clone() }
        };
        let parts: Vec<String> = columns.iter().map(part).collect();
        (must_hash || self.server.is_mariadb_from([10, 4, 0])).then(|| format!("({})", parts.join(", ")))
    }

    fn operand(&self, name: &str, kind: &Kind, created: &ColumnType) -> Option<String> {
        let is_utf8 = Declared::of(created)?.charset().is_none_or(types::Charset::is_utf8);
        match (kind, &created.kind) {
            (Kind::Text { .. } | Kind::Enum { .. }, _) => is_utf8.then(|| format!("CAST({name} AS BINARY)")),
            (_, Kind::Text { .. }) => None,
            _ => Some(name.to_owned()),
        }
    }

    fn default_value(&self, constant: Constant, column: &ColumnType) -> Option<String> {
        let in_brackets = |expression: &str| {
            (self.server.is_mariadb || self.server.is_mysql_from([8, 0, 13]))
                .then(|| format!("({expression})"))
        };
        let declared = Declared::of(column)?;
        match (constant, &column.kind) {
            (Constant::Literal(literal), _) if is_large_object(&declared) || declared.name == "json" => {
                in_brackets(&literal)
            }
            (Constant::Literal(literal), _) => Some(literal),
            (Constant::Now, Kind::Timestamp { precision } | Kind::Instant { precision }) => {
                Some(format!("CURRENT_TIMESTAMP({precision})"))
            }
            _ => in_brackets("CURRENT_DATE"),
        }
    }

    fn for_unique_key(&self, source: &ColumnType, created: &ColumnType) -> ColumnType {
        types::exactly_compared(source, created, &self.server)
    }

    /// MariaDB takes no NOT NULL here.
    fn generated(&self, expression: &str, is_virtual: bool, nullable: bool) -> String {
        let not_null = if nullable || self.server.is_mariadb { "" } else { " NOT NULL" };
        format!(
            "GENERATED ALWAYS AS ({expression}) {}{not_null}",
            if is_virtual { "VIRTUAL" } else { "STORED" }
        )
    }
}
