//! What a table has beyond its columns and its key.

use rowferry_core::design::{
    Check, ColumnDesign, Design, Expression, Identity, IdentityForm, IndexDesign, IndexPart,
};
use rowferry_core::{Column, ColumnType, Result};
use rowferry_sql::{Designs, Dialect, Row, Session, Table, TableId};

use crate::catalog::INDEX_COLUMNS;
use crate::dialect::{literal, quote};
use crate::facts::links;
use crate::session::{SqlServer, is_true, text};
use crate::types::Declared;
use crate::{ENGINE, LEXIS};

const COMMENT: &str = "(SELECT CAST(e.value AS nvarchar(4000)) FROM sys.extended_properties e \
    WHERE e.class = 1 AND e.name = 'MS_Description' AND e.major_id = o.object_id AND e.minor_id =";

/// A function or a sequence of the user's is named with its schema, and another database may lack it.
fn expression(text: &str) -> Expression {
    let needs = text.contains("].[").then(|| text.to_owned()).into_iter().collect();
    Expression { text: text.to_owned(), needs }
}

/// In standard words where they mean the same, so that other engines can take it.
fn default(text: &str) -> Expression {
    match text.strip_prefix("(N'").filter(|rest| rest.is_ascii()) {
        Some(rest) => expression(&format!("('{rest}")),
        None if text == "(getdate())" => expression("CURRENT_TIMESTAMP"),
        None => expression(text),
    }
}

fn column(row: &Row) -> ColumnDesign {
    let number = |at: usize| text(row, at).parse::<i128>().ok();
    let identity = number(3).map(|step| Identity {
        next: number(4).map(|last| last + step).or(number(2)),
        step: step as i64,
        form: IdentityForm::Always,
    });
    ColumnDesign {
        name: text(row, 0).to_owned(),
        default: row[1].as_deref().map(default),
        identity,
        comment: row[5].clone(),
        compares_loosely: row[6].is_some(),
        ..ColumnDesign::default()
    }
}

fn index(rows: &[Row]) -> IndexDesign {
    let (first, is_key) = (&rows[0], |row: &&Row| text(row, 7) != "0");
    let part = |row: &Row| IndexPart { column: text(row, 6).to_owned(), is_descending: is_true(row, 8) };
    let parts: Vec<IndexPart> = rows.iter().filter(is_key).map(part).collect();
    let spelt = |part: &IndexPart| quote(&part.column) + if part.is_descending { " DESC" } else { "" };
    let is_constraint = is_true(first, 4);
    let list = parts.iter().map(spelt).collect::<Vec<_>>().join(", ");
    let mut definition = format!("{}({list})", if is_constraint { "UNIQUE " } else { "" });
    let included: Vec<String> =
        rows.iter().filter(|row| is_true(row, 9)).map(|row| quote(text(row, 6))).collect();
    if !included.is_empty() {
        definition += &format!(" INCLUDE ({})", included.join(", "));
    }
    definition.extend(first[5].iter().map(|filter| format!(" WHERE {filter}")));
    IndexDesign {
        name: text(first, 0).to_owned(),
        is_unique: is_true(first, 3),
        is_constraint,
        parts,
        filter: first[5].as_deref().map(expression),
        method: None,
        definition: Expression::new(definition),
    }
}

impl Designs for SqlServer {
    fn designs(&mut self, tables: &[&Table]) -> Result<Vec<Design>> {
        let ids: Vec<&TableId> = tables.iter().map(|table| &table.id).collect();
        let comments = self.by_table(&ids, &format!("{COMMENT} 0)"), "", "")?;
        let columns = self.by_table(
            &ids,
            &format!(
                "c.name, d.definition, CAST(n.seed_value AS decimal(38,0)), CAST(n.increment_value AS decimal(38,0)), \
                 CAST(n.last_value AS decimal(38,0)), {COMMENT} c.column_id), c.collation_name, c.is_computed, c.default_object_id"
            ),
            "JOIN sys.columns c ON c.object_id = o.object_id \
             LEFT JOIN sys.default_constraints d ON d.object_id = c.default_object_id \
             LEFT JOIN sys.identity_columns n ON n.object_id = c.object_id AND n.column_id = c.column_id",
            "c.column_id",
        )?;
        let indexes = self.by_table(
            &ids,
            "i.name, i.type, i.is_primary_key, i.is_unique, i.is_unique_constraint, i.filter_definition, \
             c.name, k.key_ordinal, k.is_descending_key, k.is_included_column, i.has_filter",
            &format!("{INDEX_COLUMNS} AND i.type > 0"),
            "i.index_id, k.key_ordinal, k.index_column_id",
        )?;
        let joins = "JOIN sys.check_constraints k ON k.parent_object_id = o.object_id";
        let checks =
            self.by_table(&ids, "k.name, k.definition, k.is_not_trusted, k.is_disabled", joins, "k.name")?;
        let triggers =
            self.by_table(&ids, "g.name", "JOIN sys.triggers g ON g.parent_id = o.object_id", "g.name")?;
        let keys = self.foreign_keys(&ids, "parent_object_id")?;
        let design = |id: &&TableId| {
            let mut design = Design {
                flavour: ENGINE,
                lexis: LEXIS,
                has_own_index_names: true,
                comment: comments.of(id).first().and_then(|row| row[0].clone()),
                columns: columns.of(id).iter().map(column).collect(),
                ..Design::default()
            };
            let mut leave = |what: &str, name: &str| design.left_behind.push(format!("{what} {name}"));
            columns
                .of(id)
                .iter()
                .filter(|row| is_true(row, 7))
                .for_each(|row| leave("expression of column", text(row, 0)));
            // Without VIEW DEFINITION the server shows no expression.
            let has_hidden_default = |row: &&Row| row[1].is_none() && text(row, 8) != "0";
            let hidden = columns.of(id).iter().filter(has_hidden_default);
            hidden.for_each(|row| leave("default of column", text(row, 0)));
            let foreign = triggers.of(id).iter().filter(|row| !text(row, 0).starts_with("_rowferry"));
            foreign.for_each(|row| leave("trigger", text(row, 0)));
            for rows in indexes.of(id).chunk_by(|one, next| one[0] == next[0]) {
                match text(&rows[0], 1) {
                    _ if is_true(&rows[0], 2) => {}
                    "1" | "2" if is_true(&rows[0], 10) == rows[0][5].is_some() => {
                        design.indexes.push(index(rows))
                    }
                    _ => leave("index", text(&rows[0], 0)),
                }
            }
            for row in checks.of(id) {
                let (name, condition) = (text(row, 0).to_owned(), expression(text(row, 1)));
                match is_true(row, 3) {
                    true => leave("disabled check", &name),
                    false if row[1].is_none() => leave("check", &name),
                    false => design.checks.push(Check { name, condition, is_valid: !is_true(row, 2) }),
                }
            }
            for link in links(keys.of(id)) {
                match link.is_disabled() {
                    true => leave("disabled foreign key", &link.reference.name),
                    false => design.references.push(link.reference),
                }
            }
            design
        };
        Ok(ids.iter().map(design).collect())
    }

    fn routines(&mut self) -> Result<Vec<String>> {
        let rows = self.rows(
            "SELECT type_desc, SCHEMA_NAME(schema_id), name FROM sys.objects \
             WHERE type IN ('P', 'PC', 'FN', 'IF', 'TF', 'FS', 'FT', 'AF', 'SO', 'SN') AND is_ms_shipped = 0 ORDER BY 1, 2, 3",
        )?;
        let described = |row: &Row| {
            format!("{} {}.{}", text(row, 0).to_lowercase().replace('_', " "), text(row, 1), text(row, 2))
        };
        Ok(rows.iter().map(described).collect())
    }

    fn taken_names(&mut self, schema: &str) -> Result<Vec<(String, String)>> {
        let rows = self.rows(&format!(
            "SELECT name, COALESCE(OBJECT_NAME(parent_object_id), name) FROM sys.objects WHERE schema_id = SCHEMA_ID({})",
            literal(schema)
        ))?;
        Ok(rows.iter().map(|row| (text(row, 0).to_owned(), text(row, 1).to_owned())).collect())
    }

    fn named_type(&mut self, spelt: &str) -> Result<Option<ColumnType>> {
        let Some(mut declared) = Declared::parse(spelt.trim()) else { return Ok(None) };
        if declared.is_text() {
            let own = "CAST(DATABASEPROPERTYEX(DB_NAME(), 'Collation') AS nvarchar(128))";
            let collation = declared.collation.as_deref().map_or(own.to_owned(), literal);
            let row = self.row(&format!("SELECT CAST(COLLATIONPROPERTY({collation}, 'CodePage') AS int)"))?;
            let Ok(page) = text(&row, 0).parse() else { return Ok(None) };
            declared.code_page.0 = page;
        }
        Ok(Some(declared.column_type()))
    }

    fn alter_column(&mut self, table: &TableId, _: &Column, new: &Column) -> Result<Vec<String>> {
        let (table, not) = (self.dialect().table(table), if new.nullable { "" } else { "NOT " });
        Ok(vec![format!(
            "ALTER TABLE {table} ALTER COLUMN {} {} {not}NULL",
            quote(&new.name),
            new.column_type
        )])
    }
}
