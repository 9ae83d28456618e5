//! All that a table has beyond its columns, from information_schema, for a whole database at once.

use std::collections::{BTreeMap, HashMap};

use rowferry_core::design::{
    Action, Check, ColumnDesign, Design, Expression, Identity, IdentityForm, IndexDesign, IndexPart,
    Reference,
};
use rowferry_core::{Column, ColumnType, Error, Kind, Result};
use rowferry_sql::{Ddl, Designs, Dialect, Row, Session, Table, TableId, tokens};

use crate::dialect::MySqlDialect;
use crate::protocol::{number, text, unless_refused};
use crate::session::MySql;
use crate::types::{self, Declared};

/// Stands among the needs of an expression that the catalog may have garbled, so that no sink meets them.
const GARBLED: &str = "an exact spelling";

/// Rows by the table's name, which is their first cell.
type Groups = HashMap<String, Vec<Row>>;

impl MySql {
    /// `query` has `$S` for the database and `$T` for the condition on a table's name.
    fn grouped(&mut self, query: &str, schema: &str, tables: &[&Table]) -> Result<Groups> {
        let names: Vec<String> = tables.iter().map(|table| self.dialect.literal(&table.id.name)).collect();
        // Only with a plain comparison does MariaDB go straight to the table.
        let names =
            if let [only] = &names[..] { format!("= {only}") } else { format!("IN ({})", names.join(", ")) };
        let schema = self.dialect.literal(schema);
        let pieces: Vec<String> = query.split("$T").map(|piece| piece.replace("$S", &schema)).collect();
        let mut groups = Groups::new();
        for row in self.query(&pieces.join(&names))? {
            groups.entry(text(&row, 0).to_owned()).or_default().push(row);
        }
        Ok(groups)
    }

    fn designs_in(&mut self, schema: &str, tables: &[&Table]) -> Result<Vec<Design>> {
        const OF_TABLES: &str = "WHERE table_schema = $S AND table_name $T";
        const OF_CONSTRAINTS: &str = "WHERE constraint_schema = $S AND table_name $T";
        let (dialect, server) = (self.dialect.clone(), self.server().clone());
        let mut ask = |columns: &str, view: &str, rest: &str| {
            self.grouped(&format!("SELECT {columns} FROM information_schema.{view} {rest}"), schema, tables)
        };
        let options = ask(
            "table_name, table_comment, auto_increment, create_options, table_type",
            "tables",
            OF_TABLES,
        )?;
        let columns = ask(
            "table_name, column_name, column_default, extra, column_comment, generation_expression",
            "columns",
            OF_TABLES,
        )?;
        let functional = if server.is_mysql_from([8, 0, 13]) { "expression" } else { "NULL" };
        let indexes = ask(
            &format!(
                "table_name, index_name, non_unique, index_type, column_name, sub_part, collation, {functional}"
            ),
            "statistics",
            &format!(
                "{OF_TABLES} AND index_name <> 'PRIMARY' ORDER BY table_name, CAST(index_name AS BINARY), seq_in_index"
            ),
        )?;
        let keys = ask(
            "table_name, constraint_name, column_name, referenced_table_schema, referenced_table_name, referenced_column_name",
            "key_column_usage",
            &format!(
                "{OF_TABLES} AND referenced_table_name IS NOT NULL ORDER BY table_name, CAST(constraint_name AS BINARY), ordinal_position"
            ),
        )?;
        let actions = match keys.is_empty() {
            true => Groups::new(),
            false => ask(
                "table_name, constraint_name, delete_rule, update_rule",
                "referential_constraints",
                OF_CONSTRAINTS,
            )?,
        };
        let checks = match server.is_mariadb {
            true => {
                ask("table_name, constraint_name, check_clause, 'YES'", "check_constraints", OF_CONSTRAINTS)
            }
            false => ask(
                "table_name, constraint_name, check_clause, enforced",
                "table_constraints JOIN information_schema.check_constraints USING (constraint_schema, constraint_name)",
                &format!("{OF_TABLES} AND constraint_type = 'CHECK'"),
            ),
        };
        // Older servers have no checks.
        let checks = unless_refused(checks)?.unwrap_or_default();
        let others = ask(
            "event_object_table, CONCAT('trigger ', trigger_name)",
            "triggers",
            "WHERE event_object_schema = $S AND event_object_table $T",
        )?;
        let grants = ask("DISTINCT table_name, 'grants'", "table_privileges", OF_TABLES)?;

        let design = |table: &&Table| {
            let rows = |groups: &'_ Groups| groups.get(&table.id.name).cloned().unwrap_or_default();
            let options = rows(&options).concat();
            let mut design = Design {
                flavour: dialect.style().flavour,
                lexis: crate::LEXIS,
                has_own_index_names: true,
                comment: Some(text(&options, 1).to_owned())
                    .filter(|comment| !comment.is_empty() && table.is_stored),
                left_behind: [rows(&others), rows(&grants)]
                    .concat()
                    .iter()
                    .map(|row| text(row, 1).to_owned())
                    .collect(),
                ..Design::default()
            };
            design
                .left_behind
                .extend(text(&options, 3).contains("partitioned").then(|| "partitioning".to_owned()));
            design
                .left_behind
                .extend((text(&options, 4) == "SYSTEM VERSIONED").then(|| "system versioning".to_owned()));
            let described = rows(&columns);
            let described: HashMap<&str, &Row> = described.iter().map(|row| (text(row, 1), row)).collect();
            for own in &table.columns {
                let row = described.get(&*own.name).copied().filter(|_| table.is_stored);
                add_column(&dialect, &mut design, own, row.unwrap_or(&Row::new()), number(&options, 2));
            }
            let same_name = |left: &Row, right: &Row| text(left, 1) == text(right, 1);
            design.indexes = rows(&indexes).chunk_by(same_name).map(|parts| index(&dialect, parts)).collect();
            design.references =
                rows(&keys).chunk_by(same_name).map(|parts| reference(parts, &rows(&actions))).collect();
            rows(&checks).iter().for_each(|row| add_check(&dialect, &mut design, table, row));
            design
        };
        Ok(tables.iter().map(design).collect())
    }
}

impl Designs for MySql {
    fn designs(&mut self, tables: &[&Table]) -> Result<Vec<Design>> {
        let mut by_schema: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        (0..tables.len())
            .for_each(|position| by_schema.entry(&tables[position].id.schema).or_default().push(position));
        let mut designs = vec![Design::default(); tables.len()];
        for (schema, positions) in by_schema {
            let own: Vec<&Table> = positions.iter().map(|&position| tables[position]).collect();
            positions
                .into_iter()
                .zip(self.designs_in(schema, &own)?)
                .for_each(|(position, design)| designs[position] = design);
        }
        Ok(designs)
    }

    fn routines(&mut self) -> Result<Vec<String>> {
        let mut all = Vec::new();
        for kind in ["routine", "event"] {
            let query = format!(
                "SELECT {kind}_name FROM information_schema.{kind}s WHERE {kind}_schema = DATABASE() ORDER BY 1"
            );
            let rows = unless_refused(self.query(&query))?.unwrap_or_default();
            all.extend(rows.iter().map(|row| format!("{kind} {}", text(row, 0))));
        }
        let sequences = self.query(
            "SELECT table_name FROM information_schema.tables \
             WHERE table_schema = DATABASE() AND table_type = 'SEQUENCE' ORDER BY 1",
        )?;
        all.extend(sequences.iter().map(|row| format!("sequence {}", text(row, 0))));
        Ok(all)
    }

    fn taken_names(&mut self, schema: &str) -> Result<Vec<(String, String)>> {
        let rows = self.query(&format!(
            "SELECT constraint_name, table_name FROM information_schema.table_constraints \
             WHERE table_schema = {} AND constraint_type IN ('FOREIGN KEY', 'CHECK')",
            self.dialect.literal(schema)
        ))?;
        Ok(rows.iter().map(|row| (text(row, 0).to_owned(), text(row, 1).to_owned())).collect())
    }

    fn named_type(&mut self, written: &str) -> Result<Option<ColumnType>> {
        Ok(types::named(written, self.server()))
    }

    /// MODIFY forgets whatever it is not told, so it repeats the server's own definition of the column.
    fn alter_column(&mut self, id: &TableId, old: &Column, new: &Column) -> Result<Vec<String>> {
        let (table, name) = (self.dialect.table(id), self.dialect.quote(&old.name));
        let definition = self.query(&format!("SHOW CREATE TABLE {table}"))?.concat();
        let [old_type, new_type] =
            [old, new].map(|column| Declared::of(&column.column_type).map_or("", |declared| declared.body));
        let start = format!(
            "  {name} {}",
            if old_type == "json" && self.server().is_mariadb { "longtext" } else { old_type }
        );
        let rest = text(&definition, 1).split('\n').find_map(|line| line.strip_prefix(&start));
        let rest = rest.ok_or_else(|| {
            Error::usage(format!("cannot alter column {} of {id}", old.name)).with_hint("alter it yourself")
        })?;
        let mut rest = rest.trim_end_matches(',').to_owned();
        if new.nullable && !old.nullable {
            rest = rest.replacen(" NOT NULL", " NULL", 1);
        }
        let [old_collation, new_collation] = [old, new]
            .map(|column| Declared::of(&column.column_type).and_then(|declared| declared.collation));
        if old_collation != new_collation {
            let clause = new_collation.map(|name| format!(" COLLATE {name}")).unwrap_or_default();
            rest = clause + without(without(&rest, " CHARACTER SET "), " COLLATE ");
        }
        // MySQL wants its clock read to as many digits as the column has.
        if let (Some(from), Some(to)) = (clock(old), clock(new)) {
            for clause in [" DEFAULT", " ON UPDATE"] {
                rest = rest.replacen(&format!("{clause} {from}"), &format!("{clause} {to}"), 1);
            }
        }
        Ok(vec![format!("ALTER TABLE {table} MODIFY {name} {new_type}{rest}")])
    }
}

/// What is left of a definition after a leading keyword and its one word.
fn without<'a>(definition: &'a str, keyword: &str) -> &'a str {
    definition.strip_prefix(keyword).map_or(definition, |rest| &rest[rest.find(' ').unwrap_or(rest.len())..])
}

fn clock(column: &Column) -> Option<String> {
    let (Kind::Timestamp { precision } | Kind::Instant { precision }) = column.kind() else { return None };
    Some(if *precision == 0 {
        "CURRENT_TIMESTAMP".to_owned()
    } else {
        format!("CURRENT_TIMESTAMP({precision})")
    })
}

/// MySQL escapes an expression once more and recodes what is not ASCII; MariaDB prints `?` for what lies past U+FFFF.
fn expression(dialect: &MySqlDialect, printed: &str) -> Expression {
    let is_plain = dialect.server.is_mariadb || dialect.server.is_oceanbase;
    let text = match is_plain {
        true => printed.to_owned(),
        false => printed.split(r"\\").map(|piece| piece.replace(r"\'", "'")).collect::<Vec<_>>().join(r"\"),
    };
    if if is_plain { text.contains('?') } else { !text.is_ascii() } {
        return Expression { text: String::new(), needs: vec![GARBLED.to_owned()] };
    }
    // Double quotes are names in some sessions, and sequences are not copied.
    let words = tokens(&text, crate::LEXIS).unwrap_or_default();
    let is_local =
        words.iter().any(|(token, place)| token.is("nextval") || text[place.clone()].starts_with('"'));
    Expression { needs: is_local.then(|| GARBLED.to_owned()).into_iter().collect(), text }
}

fn default_value(dialect: &MySqlDialect, column: &Column, printed: &str, is_expression: bool) -> Expression {
    let is_now = printed.to_lowercase().starts_with("current_timestamp") && column.kind().has_date();
    let is_bytes = matches!(column.kind(), Kind::Bytes { .. });
    match column.kind() {
        _ if is_now => Expression::new(printed),
        _ if is_expression => {
            let own = expression(dialect, printed);
            Expression { text: format!("({})", own.text), ..own }
        }
        _ if dialect.server.is_mariadb && (!is_bytes || printed.is_ascii()) => expression(dialect, printed),
        Kind::Bits { .. } => Expression::new(printed),
        _ if is_bytes && printed.starts_with("0x") && printed.len() > 2 => Expression::new(printed),
        _ if is_bytes || printed.contains('?') => {
            Expression { text: String::new(), needs: vec![GARBLED.to_owned()] }
        }
        _ => Expression::new(format!("'{}'", printed.replace('\\', r"\\").replace('\'', "''"))),
    }
}

fn add_column(dialect: &MySqlDialect, design: &mut Design, column: &Column, row: &Row, next: Option<i128>) {
    let extra = text(row, 3).to_lowercase();
    let collation = Declared::of(&column.column_type).and_then(|declared| declared.collation);
    let default = row.get(2).and_then(Option::as_deref).filter(|_| !column.generated);
    let is_computed = column.generated && !text(row, 5).is_empty() && !text(row, 5).starts_with("ROW ");
    design
        .left_behind
        .extend(extra.contains("on update").then(|| format!("ON UPDATE of column {}", column.name)));
    design.columns.push(ColumnDesign {
        name: column.name.clone(),
        default: (default.filter(|printed| !(dialect.server.is_mariadb && *printed == "NULL")))
            .map(|printed| default_value(dialect, column, printed, extra.contains("default_generated"))),
        generated: is_computed.then(|| expression(dialect, text(row, 5))),
        is_virtual: extra.contains("virtual"),
        identity: extra.contains("auto_increment").then_some(Identity {
            next,
            step: 1,
            form: IdentityForm::ByDefault,
        }),
        comment: Some(text(row, 4).to_owned()).filter(|comment| !comment.is_empty()),
        collation: collation.filter(|name| !name.ends_with("_bin")).map(types::spelt_out),
        compares_loosely: !matches!(collation, Some("utf8mb4_nopad_bin" | "utf8mb4_0900_bin")),
    });
}

fn index(dialect: &MySqlDialect, parts: &[Row]) -> IndexDesign {
    let method = Some(text(&parts[0], 3)).filter(|method| matches!(*method, "FULLTEXT" | "SPATIAL"));
    let (mut written, mut needs) = (Vec::new(), Vec::new());
    for row in parts {
        let direction = if text(row, 6) == "D" { " DESC" } else { "" };
        written.push(match (text(row, 4), text(row, 5)) {
            ("", _) => {
                let own = expression(dialect, text(row, 7));
                needs.extend(own.needs);
                format!("({}){direction}", own.text)
            }
            (column, length) if length.is_empty() || method.is_some() => {
                format!("{}{direction}", dialect.quote(column))
            }
            (column, length) => format!("{}({length}){direction}", dialect.quote(column)),
        });
    }
    let part = |row: &Row| {
        let column = Some(text(row, 4)).filter(|column| !column.is_empty() && method.is_none())?;
        Some(IndexPart { column: column.to_owned(), is_descending: text(row, 6) == "D" })
    };
    let is_unique = text(&parts[0], 2) == "0";
    IndexDesign {
        name: text(&parts[0], 1).to_owned(),
        is_unique,
        is_constraint: is_unique,
        parts: parts.iter().map(part).collect::<Option<_>>().unwrap_or_default(),
        filter: None,
        method: method.map(str::to_owned),
        definition: Expression { text: format!("({})", written.join(", ")), needs },
    }
}

fn reference(parts: &[Row], actions: &[Row]) -> Reference {
    let (first, names) =
        (&parts[0], |position| parts.iter().map(|row| text(row, position).to_owned()).collect());
    let rules = actions.iter().find(|row| text(row, 1) == text(first, 1));
    let action = |position| rules.map(|row| Action::of(text(row, position))).unwrap_or_default();
    Reference {
        name: text(first, 1).to_owned(),
        columns: names(2),
        parent_schema: text(first, 3).to_owned(),
        parent: text(first, 4).to_owned(),
        parent_columns: names(5),
        on_delete: action(2),
        on_update: action(3),
        ..Reference::default()
    }
}

fn add_check(dialect: &MySqlDialect, design: &mut Design, table: &Table, row: &Row) {
    // MariaDB's JSON type is such a check, which comes with the type.
    let is_type = |column: &Column| {
        matches!(column.kind(), Kind::Json { .. })
            && text(row, 2).starts_with("json_valid(")
            && text(row, 1) == column.name
    };
    if !table.columns.iter().any(is_type) {
        let condition = expression(dialect, text(row, 2));
        design.checks.push(Check {
            name: text(row, 1).to_owned(),
            condition,
            is_valid: text(row, 3) == "YES",
        });
    }
}
