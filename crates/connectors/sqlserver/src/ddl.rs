//! How SQL Server declares things.

use rowferry_core::design::Identity;
use rowferry_core::{ColumnType, Kind};
use rowferry_sql::{Constant, Ddl, Dialect, Layout, Numbered, Numbering, Style, TableId};

use crate::ENGINE;
use crate::dialect::{SqlServerDialect, literal};
use crate::types::{Declared, KEY_COLLATION};

/// Of a nonclustered index. A longer key would be created, and then refuse rows.
const MOST_KEY_BYTES: usize = 1700;
/// An extended property holds 7,500 bytes.
const MOST_COMMENT_UNITS: usize = 3750;

impl Ddl for SqlServerDialect {
    fn style(&self) -> Style {
        Style {
            flavour: ENGINE,
            layout: Layout::Separate,
            is_untyped: false,
            has_shared_check_names: true,
            reserves_index_name: |_| false,
        }
    }

    /// Loading a greater value moves the counter on.
    fn numbering(&self, Numbered { column, identity, .. }: &Numbered<'_>) -> Option<Numbering> {
        let (least, most) = match *column.kind() {
            _ if column.nullable => return None,
            Kind::Int { bits, signed: true } => (-1 << (bits - 1), (1 << (bits - 1)) - 1),
            Kind::Int { bits, .. } => (0, (1 << bits) - 1),
            Kind::Decimal { precision, scale: 0 } => {
                (1 - 10i128.pow(precision.into()), 10i128.pow(precision.into()) - 1)
            }
            _ => return None,
        };
        let seed = identity.next.unwrap_or(1).clamp(least, most);
        Some(Numbering { in_column: format!("IDENTITY({seed}, {})", identity.step), ..Numbering::default() })
    }

    /// A table that has never had a row gives the new seed itself, and any other the number after it.
    fn number_from(&self, table: &TableId, _column: &str, _identity: Identity, next: i128) -> Option<String> {
        Some(format!("DBCC CHECKIDENT ({}, RESEED, {next}) WITH NO_INFOMSGS", literal(&self.table(table))))
    }

    fn takes_generated_columns(&self) -> bool {
        false
    }

    fn takes_comment(&self, text: &str) -> bool {
        text.encode_utf16().count() <= MOST_COMMENT_UNITS
    }

    fn has_distinct_nulls(&self) -> bool {
        false
    }

    fn takes_key_options(&self) -> bool {
        false
    }

    /// As it does for a cascade that could come round again, or arrive by two ways.
    fn refused_key_ends_transaction(&self) -> bool {
        true
    }

    fn can_refer(&self, child: &ColumnType, parent: &ColumnType) -> bool {
        child.native == parent.native
    }

    fn index_prefixes(&self, types: &[&ColumnType]) -> Option<Vec<Option<u32>>> {
        let bytes = |own: &&ColumnType| Some(Declared::of(own).filter(|own| !own.is_large())?.key_bytes());
        (types.iter().map(bytes).sum::<Option<usize>>()? <= MOST_KEY_BYTES).then(|| vec![None; types.len()])
    }

    /// Text compares without the spaces at its end, a `bit` is no condition, and decimals divide in their own way.
    fn operand(&self, name: &str, kind: &Kind, created: &ColumnType) -> Option<String> {
        match (kind, &created.kind) {
            (Kind::Int { .. }, Kind::Int { bits: ..64, .. }) => Some(format!("CAST({name} AS bigint)")),
            (Kind::Int { .. }, Kind::Int { .. }) | (Kind::Decimal { .. }, Kind::Decimal { .. }) => {
                Some(name.to_owned())
            }
            _ => None,
        }
    }

    fn default_value(&self, constant: Constant, column: &ColumnType) -> Option<String> {
        Some(match constant {
            Constant::Literal(literal) if literal == "TRUE" => "1".to_owned(),
            Constant::Literal(literal) if literal == "FALSE" => "0".to_owned(),
            Constant::Literal(literal) => literal,
            Constant::Now if matches!(column.kind, Kind::Instant { .. }) => "SYSDATETIMEOFFSET()".to_owned(),
            Constant::Now | Constant::Today => "SYSDATETIME()".to_owned(),
        })
    }

    fn for_unique_key(&self, source: &ColumnType, created: &ColumnType) -> ColumnType {
        match Declared::of(created).filter(|own| own.is_text() && Declared::of(source).is_none()) {
            Some(own) => Declared { collation: Some(KEY_COLLATION.to_owned()), ..own }.column_type(),
            None => created.clone(),
        }
    }

    /// Text that is widened keeps comparing as it did.
    fn altered_type(
        &self,
        old: &ColumnType,
        _: &ColumnType,
        wide: Option<ColumnType>,
        _: bool,
    ) -> Option<ColumnType> {
        match (Declared::of(old), Declared::of(wide.as_ref()?)) {
            (Some(old), Some(new)) if old.is_text() && new.name.starts_with('n') && new.is_text() => {
                Some(Declared { collation: old.collation, ..new }.column_type())
            }
            _ => wide,
        }
    }
}
