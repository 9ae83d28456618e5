//! How PostgreSQL declares the parts of a table.

use rowferry_core::design::{Identity, IdentityForm};
use rowferry_core::{ColumnType, Kind};
use rowferry_sql::{Ddl, Dialect, Layout, Numbered, Numbering, Style, TableId};

use crate::ENGINE;
use crate::dialect::PostgresDialect;

impl Ddl for PostgresDialect {
    fn style(&self) -> Style {
        Style {
            flavour: ENGINE,
            layout: Layout::Separate,
            is_untyped: false,
            has_shared_check_names: false,
            reserves_index_name: |_| false,
        }
    }

    /// What cannot be an identity column draws on a sequence that it owns.
    fn numbering(
        &self,
        Numbered { table, column, identity, sequence, .. }: &Numbered<'_>,
    ) -> Option<Numbering> {
        let bits = match column.kind() {
            Kind::Int { bits, signed: true } => *bits,
            Kind::Decimal { .. } | Kind::Numeric => 64,
            _ => return None,
        };
        let (sequence, table) = (self.table(&table.sibling(sequence.clone())), self.table(table));
        let (name, type_name) = (self.quote(&column.name), column.column_type.to_string());
        let is_integer = ["smallint", "integer", "bigint"].contains(&type_name.as_str());
        let step = if identity.step == 1 { String::new() } else { format!(" INCREMENT {}", identity.step) };
        let alter = format!("ALTER TABLE {table} ALTER COLUMN {name}");
        let mut statements = if is_integer && !column.nullable && identity.form != IdentityForm::Sequence {
            let when = if identity.form == IdentityForm::Always { "ALWAYS" } else { "BY DEFAULT" };
            vec![format!("{alter} ADD GENERATED {when} AS IDENTITY (SEQUENCE NAME {sequence}{step})")]
        } else {
            let size = if is_integer { &type_name } else { "bigint" };
            vec![
                format!("CREATE SEQUENCE {sequence} AS {size}{step} OWNED BY {table}.{name}"),
                format!("{alter} SET DEFAULT nextval({})", self.literal(&sequence)),
            ]
        };
        let most = (1i128 << (bits - 1)) - 1;
        let (further, extreme, range) = if identity.step > 0 {
            ("greatest", "max", [1, most])
        } else {
            ("least", "min", [-most - 1, -1])
        };
        let last = identity.next.map(|next| next - i128::from(identity.step));
        // It would have to start again from numbers that the source has given out.
        if last.is_some_and(|last| last * i128::from(identity.step.signum()) > range[0].abs().max(range[1])) {
            return None;
        }
        let (last, [least, most]) = (last.map_or("NULL".to_owned(), |last| last.to_string()), range);
        statements.push(format!(
            "SELECT setval({}, used::int8) FROM (SELECT {further}({extreme}({name}), {last}) AS used FROM {table} \
             WHERE {name} BETWEEN {least} AND {most}) AS t WHERE used BETWEEN {least} AND {most}",
            self.literal(&sequence)
        ));
        Some(Numbering { statements, ..Numbering::default() })
    }

    /// A default may draw on a sequence that the column does not own.
    fn number_from(&self, table: &TableId, column: &str, _: Identity, next: i128) -> Option<String> {
        let [table, column] = [&self.table(table), column].map(|name| self.literal(name));
        Some(format!(
            "SELECT setval(coalesce((SELECT seqrelid FROM pg_attrdef f JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum \
               JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = f.oid AND refclassid = 'pg_class'::regclass \
               JOIN pg_sequence ON seqrelid = refobjid WHERE adrelid = {table}::regclass AND attname = {column})::regclass, \
             pg_get_serial_sequence({table}, {column})::regclass), ({next})::int8, false)"
        ))
    }

    fn can_refer(&self, child: &ColumnType, parent: &ColumnType) -> bool {
        match (&child.kind, &parent.kind) {
            (Kind::Enum { .. } | Kind::Other, _) => child.native == parent.native,
            (
                Kind::Int { .. } | Kind::Decimal { .. } | Kind::Numeric,
                Kind::Decimal { .. } | Kind::Numeric,
            ) => true,
            (own, other) => {
                std::mem::discriminant(own) == std::mem::discriminant(other)
                    || own.has_date() && other.has_date()
            }
        }
    }

    fn index_prefixes(&self, types: &[&ColumnType]) -> Option<Vec<Option<u32>>> {
        types.iter().map(|own| (own.kind != Kind::Json { normalized: false }).then_some(None)).collect()
    }

    fn operand(&self, name: &str, kind: &Kind, created: &ColumnType) -> Option<String> {
        match (kind, &created.kind) {
            (_, Kind::Int { bits: ..64, .. }) => Some(format!("{name}::bigint")),
            (_, Kind::Enum { .. }) => None,
            _ => Some(name.to_owned()),
        }
    }

    /// Before version 18 there are no virtual columns.
    fn generated(&self, expression: &str, _is_virtual: bool, nullable: bool) -> String {
        format!("GENERATED ALWAYS AS ({expression}) STORED{}", if nullable { "" } else { " NOT NULL" })
    }
}
