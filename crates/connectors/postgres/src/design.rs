//! All that a table has beyond its columns, read for every table at once.

use std::collections::{HashMap, HashSet};

use rowferry_core::design::{
    Action, Check, ColumnDesign, Design, Expression, Identity, IdentityForm, IndexDesign, IndexPart,
    Reference, TypeDesign,
};
use rowferry_core::{Column, ColumnType, ErrorKind, Kind, Result};
use rowferry_sql::{Designs, Dialect, Lexis, Row, Session, Table, TableId, tokens};

use crate::ENGINE;
use crate::catalog::{by_table, literal, rows_of};
use crate::dialect::PostgresDialect;
use crate::session::{Postgres, is_true, number, text};

/// Each query is about the tables `$1`. The flags in this one say which of the others can find something.
const TABLES: &str = "\
    SELECT c.oid, obj_description(c.oid, 'pg_class'), relkind = 'p', relacl IS NOT NULL, relrowsecurity, \
           relhassubclass AND relkind = 'r', \
           (SELECT string_agg(inhparent::regclass::text, ', ') FROM pg_inherits WHERE inhrelid = c.oid), \
           (SELECT conname FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p'), \
           EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND NOT indisprimary), relchecks > 0 OR relhastriggers, \
           relhastriggers OR relhasrules AND relkind <> 'v', \
           EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND atttypid >= 10000), \
           EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND attcollation NOT IN (0, 100)) \
             OR EXISTS (SELECT FROM pg_description WHERE objoid = c.oid AND objsubid > 0), \
           (SELECT 'DEFERRABLE' || CASE WHEN condeferred THEN ' INITIALLY DEFERRED' ELSE '' END FROM pg_constraint \
            WHERE conrelid = c.oid AND contype = 'p' AND condeferrable) \
    FROM pg_class c WHERE c.oid = ANY ($1)";

const COLUMNS: &str = "\
    SELECT attrelid, attname, pg_get_expr(adbin, adrelid), \
           concat_ws(chr(1), NEEDS('pg_attrdef', f.oid, attrelid), \
                     CASE attgenerated WHEN '' THEN KNOWN(adbin, adrelid) END), attgenerated, \
           col_description(attrelid, attnum), collname, NOT collisdeterministic \
    FROM pg_attribute LEFT JOIN pg_attrdef f ON adrelid = attrelid AND adnum = attnum \
    LEFT JOIN pg_collation l ON l.oid = attcollation AND attcollation <> 100 AND atttypid <> 'name'::regtype \
    WHERE attrelid = ANY ($1) AND attnum > 0 AND NOT attisdropped";

const SEQUENCES: &str = "\
    SELECT owner, attname, attidentity, seqincrement, \
           CASE WHEN has_sequence_privilege(seqrelid, 'SELECT, USAGE') \
           THEN coalesce(pg_sequence_last_value(seqrelid)::numeric + seqincrement, seqstart) END, \
           count(*) OVER (PARTITION BY seqrelid) > 1, seqrelid::regclass, \
           CASE WHEN has_sequence_privilege(seqrelid, 'SELECT') \
             AND has_schema_privilege((SELECT relnamespace FROM pg_class WHERE oid = seqrelid), 'USAGE') \
           THEN pg_sequence_last_value(seqrelid) IS NULL END \
    FROM (SELECT refobjid, adrelid, adnum FROM pg_attrdef f JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = f.oid \
          WHERE adrelid = ANY ($1) AND refclassid = 'pg_class'::regclass \
            AND pg_get_expr(adbin, adrelid) ~ '^nextval[(]''[^'']*''::regclass[)]$' \
          UNION SELECT objid, refobjid, refobjsubid FROM pg_depend WHERE classid = 'pg_class'::regclass \
            AND refclassid = 'pg_class'::regclass AND refobjid = ANY ($1) AND deptype = 'i') AS used(sequence, owner, number) \
    JOIN pg_sequence ON seqrelid = sequence JOIN pg_attribute ON attrelid = owner AND attnum = number";

const INDEXES: &str = "\
    SELECT indrelid, relname, indisunique, k.oid IS NOT NULL, \
           coalesce(pg_get_constraintdef(k.oid), pg_get_indexdef(indexrelid)), NEEDS('pg_class', indexrelid, indrelid), \
           indexprs IS NULL AND NOT indisexclusion AND amname IN ('btree', 'hash'), indkey, indoption, \
           pg_get_expr(indpred, indrelid) \
    FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am a ON a.oid = relam \
    LEFT JOIN pg_constraint k ON conindid = indexrelid AND conrelid = indrelid AND contype IN ('u', 'x') \
    WHERE indrelid = ANY ($1) AND indisvalid AND NOT indisprimary ORDER BY relname";

/// The server repeats a foreign key for each partition of its parent.
const CONSTRAINTS: &str = "\
    SELECT conrelid, conname, contype, convalidated, pg_get_expr(conbin, conrelid), NEEDS('pg_constraint', k.oid, conrelid), \
           NAMES(conrelid, conkey), nspname, relname, NAMES(confrelid, confkey), confdeltype, confupdtype, \
           confmatchtype = 'f', condeferrable, condeferred, contype = 'f' AND pg_get_constraintdef(k.oid) ~ 'ON DELETE SET \\w+ [(]' \
    FROM pg_constraint k LEFT JOIN pg_class p ON p.oid = confrelid LEFT JOIN pg_namespace n ON n.oid = relnamespace \
    WHERE conrelid = ANY ($1) AND contype IN ('c', 'f') \
      AND NOT EXISTS (SELECT FROM pg_constraint o WHERE o.oid = k.conparentid AND o.conrelid = k.conrelid) \
    ORDER BY conname";

const TRIGGERS: &str = "\
    SELECT tgrelid, 'trigger ' || tgname FROM pg_trigger WHERE tgrelid = ANY ($1) AND NOT tgisinternal \
      AND NOT starts_with(tgname, '_rowferry_') \
    UNION ALL SELECT ev_class, 'rule ' || rulename FROM pg_rewrite WHERE ev_class = ANY ($1) AND rulename <> '_RETURN' ORDER BY 2";

const TYPES: &str = "\
    WITH RECURSIVE used(owner, type, depth) AS (\
      SELECT attrelid, atttypid, 0 FROM pg_attribute WHERE attrelid = ANY ($1) AND attnum > 0 AND atttypid >= 10000 \
      UNION SELECT owner, greatest(typbasetype, typelem), depth + 1 FROM used JOIN pg_type ON oid = type \
      WHERE greatest(typbasetype, typelem) >= 10000) \
    SELECT owner, format_type(t.oid, NULL), CASE WHEN NOT pg_type_is_visible(t.oid) THEN nspname END, \
           'type ' || (pg_identify_object('pg_type'::regclass, t.oid, 0)).identity, \
           CASE typtype WHEN 'e' THEN format('CREATE TYPE %s AS ENUM (%s)', format_type(t.oid, NULL), \
             (SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid)) \
           ELSE concat_ws(' ', 'CREATE DOMAIN', format_type(t.oid, NULL), 'AS', format_type(typbasetype, typtypmod), \
             'DEFAULT ' || pg_get_expr(typdefaultbin, 0), CASE WHEN typnotnull THEN 'NOT NULL' END, \
             (SELECT string_agg(format('CONSTRAINT %I %s', conname, pg_get_constraintdef(k.oid)), ' ' ORDER BY conname) \
              FROM pg_constraint k WHERE contypid = t.oid AND contype = 'c' AND convalidated)) END, \
           concat_ws(chr(1), NEEDS('pg_type', t.oid, 0), KNOWN(typdefaultbin, 0), \
             (SELECT string_agg(NEEDS('pg_constraint', k.oid, t.oid), chr(1)) FROM pg_constraint k WHERE contypid = t.oid)) \
    FROM used JOIN pg_type t ON t.oid = type JOIN pg_namespace n ON n.oid = typnamespace \
    WHERE typtype IN ('e', 'd') ORDER BY depth DESC, t.oid";

/// Separates the members of a list in one cell.
const SEPARATOR: char = '\u{1}';

/// Starts the need for a server that knows a default's built-in functions, on which no dependency is recorded. The
/// source's major version and the expression follow.
const DEFAULT_NEED: &str = "default ";

/// Spells out `NEEDS(catalog, object, owner)`, what an object depends on beside its owner, `KNOWN(default, table)` and
/// `NAMES(table, column numbers)`.
fn expand(query: &str) -> String {
    let call = |query: &str, name: &str, body: &dyn Fn(&[&str]) -> String| {
        let mut pieces = query.split(name);
        let start = pieces.next().unwrap_or_default().to_owned();
        pieces.filter_map(|piece| piece.split_once(')')).fold(start, |all, (arguments, rest)| {
            all + &body(&arguments.split(", ").collect::<Vec<_>>()) + rest
        })
    };
    let query = call(query, "NEEDS(", &|arguments| {
        format!(
            "(SELECT string_agg(o.type || ' ' || rtrim(o.identity, '[]'), chr(1)) \
              FROM pg_depend d, pg_identify_object(d.refclassid, d.refobjid, 0) o \
              WHERE d.classid = {}::regclass AND d.objid = {} AND d.deptype = 'n' AND d.refobjid <> {} \
                AND d.refclassid <> 'pg_namespace'::regclass)",
            arguments[0], arguments[1], arguments[2]
        )
    });
    let query = call(&query, "KNOWN(", &|arguments| {
        format!(
            "'{DEFAULT_NEED}' || current_setting('server_version_num')::int / 10000 || ' ' || pg_get_expr({}, {})",
            arguments[0], arguments[1]
        )
    });
    call(&query, "NAMES(", &|arguments| {
        format!(
            "(SELECT string_agg(attname, chr(1) ORDER BY place) FROM unnest({}) WITH ORDINALITY AS part(number, place) \
              JOIN pg_attribute ON attrelid = {} AND attnum = number)",
            arguments[1], arguments[0]
        )
    })
}

fn list(row: &Row, position: usize) -> Vec<String> {
    text(row, position).split(SEPARATOR).filter(|member| !member.is_empty()).map(str::to_owned).collect()
}

fn cell(row: &Row, position: usize) -> Option<String> {
    row.get(position).cloned().flatten()
}

/// The needs follow the text.
fn expression(row: &Row, position: usize) -> Expression {
    Expression { text: text(row, position).to_owned(), needs: list(row, position + 1) }
}

impl Designs for Postgres {
    fn designs(&mut self, tables: &[&Table]) -> Result<Vec<Design>> {
        let storages: Vec<_> = tables.iter().map(|table| self.storage_of(&table.id)).collect();
        let oids: Vec<String> = storages.iter().map(|storage| storage.oid.to_string()).collect();
        let array = format!("'{{{}}}'::oid[]", oids.join(","));
        let classes = self.query(&format!("SET LOCAL jit = off; {}", TABLES.replace("$1", &array)))?;
        let any = |position| classes.iter().any(|row| is_true(row, position));
        let has_default = tables.iter().flat_map(|table| &table.columns).any(|column| column.has_default);
        let queries = [
            (has_default || any(12), COLUMNS),
            (has_default, SEQUENCES),
            (any(8), INDEXES),
            (any(9), CONSTRAINTS),
            (any(10), TRIGGERS),
            (any(11), TYPES),
        ];
        let needed: Vec<String> = queries
            .iter()
            .filter(|(is_needed, _)| *is_needed)
            .map(|(_, query)| expand(query).replace("$1", &array))
            .collect();
        let mut results =
            if needed.is_empty() { Vec::new() } else { self.connection.results(&needed.join(";"))? }
                .into_iter();
        let [columns, mut sequences, indexes, constraints, triggers, types] = queries
            .map(|(is_needed, _)| by_table(is_needed.then(|| results.next()).flatten().unwrap_or_default()));
        let classes = by_table(classes);
        self.read_unused_sequences(sequences.values_mut().flatten())?;

        let design = |(table, storage): (&&Table, crate::catalog::Storage)| {
            let rows = |groups| rows_of(groups, storage.oid);
            let mut design = of_class(&table.id, &rows(&classes).concat());
            let described: HashMap<&str, &Row> =
                rows(&columns).iter().map(|row| (text(row, 1), row)).collect();
            design.columns = table
                .columns
                .iter()
                .map(|own| column(own, described.get(&*own.name).unwrap_or(&&Row::new())))
                .collect();
            rows(&sequences).iter().for_each(|row| add_sequence(&mut design, row));
            let name_of = |number: &str| {
                let position = storage.column_numbers.iter().position(|own| own.to_string() == number)?;
                Some(table.columns[position].name.clone())
            };
            design.indexes = rows(&indexes).iter().map(|row| index(row, name_of)).collect();
            rows(&constraints).iter().for_each(|row| add_constraint(&mut design, row));
            design.left_behind.extend(rows(&triggers).iter().filter_map(|row| cell(row, 1)));
            let defined = |row: &Row| TypeDesign {
                name: text(row, 1).to_owned(),
                schema: cell(row, 2),
                provides: text(row, 3).to_owned(),
                statement: expression(row, 4),
            };
            design.types = rows(&types).iter().map(defined).collect();
            design
        };
        Ok(tables.iter().zip(storages).map(design).collect())
    }

    fn routines(&mut self) -> Result<Vec<String>> {
        let rows = self.query(
            "SELECT what FROM (SELECT oid, 'routine ' || oid::regprocedure FROM pg_proc WHERE oid >= 16384 \
               UNION ALL SELECT seqrelid, 'sequence ' || seqrelid::regclass FROM pg_sequence \
               WHERE NOT EXISTS (SELECT FROM pg_depend JOIN pg_attrdef f ON f.oid = objid WHERE refobjid = seqrelid \
                                 AND refclassid = 'pg_class'::regclass AND pg_get_expr(adbin, adrelid) ~ '^nextval[(][^|+]*[)]$') \
               UNION ALL SELECT oid, 'extension ' || extname FROM pg_extension WHERE oid >= 16384) AS own(id, what) \
             WHERE id NOT IN (SELECT objid FROM pg_depend WHERE deptype IN ('e', 'i') AND objid >= 16384) \
               AND what !~ '^(routine|sequence) _rowferry_' ORDER BY 1",
        )?;
        Ok(rows.into_iter().flatten().flatten().collect())
    }

    fn taken_names(&mut self, schema: &str) -> Result<Vec<(String, String)>> {
        let rows = self.query(&format!(
            "SELECT c.relname, (SELECT o.relname FROM pg_class o WHERE o.oid = coalesce(indrelid, \
                      (SELECT min(refobjid) FROM pg_depend WHERE c.relkind = 'S' AND classid = 'pg_class'::regclass \
                       AND objid = c.oid AND deptype IN ('a', 'i')))) \
             FROM pg_class c LEFT JOIN pg_index ON indexrelid = c.oid \
             WHERE c.relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = {})",
            literal(schema)
        ))?;
        Ok(rows.iter().map(|row| (text(row, 0).to_owned(), text(row, 1).to_owned())).collect())
    }

    fn met_needs(&mut self, needs: &HashSet<&str>) -> Result<HashSet<String>> {
        let mut met = HashSet::new();
        for (need, default) in needs.iter().filter_map(|need| Some((need, need.strip_prefix(DEFAULT_NEED)?)))
        {
            met.extend(self.knows_default(default)?.then(|| need.to_string()));
        }
        if needs.iter().all(|need| need.starts_with(DEFAULT_NEED)) {
            return Ok(met);
        }
        let catalogs = [
            "pg_proc WHERE",
            "pg_operator WHERE",
            "pg_opclass WHERE",
            "pg_collation WHERE",
            "pg_ts_config WHERE",
            "pg_type WHERE typrelid = 0 AND typcategory <> 'A' AND",
            "pg_class WHERE relkind = 'S' AND",
        ];
        let objects = catalogs
            .map(|catalog| format!("SELECT tableoid, oid FROM {catalog} oid >= 10000"))
            .join(" UNION ALL ");
        let rows = self.query(&format!(
            "SELECT o.type || ' ' || o.identity FROM ({objects}) AS own(catalog, id), pg_identify_object(catalog, id, 0) o"
        ))?;
        met.extend(rows.into_iter().flatten().flatten().filter(|object| needs.contains(object.as_str())));
        Ok(met)
    }

    /// The server parses the text as a type first, and it is the server's own spelling that is used.
    fn named_type(&mut self, written: &str) -> Result<Option<ColumnType>> {
        let query = format!(
            "SELECT oid, typtype = 'd' FROM pg_type WHERE oid = to_regtype({}) AND typtype <> 'p'",
            literal(written)
        );
        let row = match self.query(&query) {
            Ok(rows) if !rows.is_empty() => rows.concat(),
            Err(error) if error.is_transient() || error.kind() == ErrorKind::Cancelled => return Err(error),
            _ => return Ok(None),
        };
        let fields = self.connection.fields(&format!("SELECT CAST(NULL AS {written}\n) LIMIT 0"))?;
        let modifier = fields.first().filter(|_| !is_true(&row, 1)).map_or(-1, |field| field.type_modifier);
        let name = self.row(&format!("SELECT format_type({}, {modifier})", text(&row, 0)))?;
        self.column_type(number(&row, 0), modifier, text(&name, 0)).map(Some)
    }

    fn alter_column(&mut self, table: &TableId, old: &Column, new: &Column) -> Result<Vec<String>> {
        let alter = format!(
            "ALTER TABLE {} ALTER COLUMN {}",
            PostgresDialect.table(table),
            PostgresDialect.quote(&old.name)
        );
        let widen = match (old.kind(), new.kind()) {
            _ if old.column_type.native != new.column_type.native => {
                let retype = format!("{alter} TYPE {}", new.column_type);
                [retype].into_iter().chain(self.widen_sequence(table, new)?).collect()
            }
            (Kind::Enum { labels: known }, Kind::Enum { labels }) => {
                self.label_additions(&old.column_type, known, labels)?
            }
            _ => Vec::new(),
        };
        Ok(widen
            .into_iter()
            .chain((old.nullable != new.nullable).then(|| format!("{alter} DROP NOT NULL")))
            .collect())
    }
}

impl Postgres {
    /// Only the sequence itself tells where it stands if it has given no number since it was made or set.
    fn read_unused_sequences<'a>(&mut self, rows: impl Iterator<Item = &'a mut Row>) -> Result<()> {
        let unused: Vec<&mut Row> = rows.filter(|row| is_true(row, 7)).collect();
        let query = |row: &&mut Row| {
            format!(
                "SELECT last_value::numeric + is_called::int * ({})::int8 FROM {};",
                text(row, 3),
                text(row, 6)
            )
        };
        let queries: String = unused.iter().map(query).collect();
        let results = if unused.is_empty() { Vec::new() } else { self.connection.results(&queries)? };
        unused.into_iter().zip(results).for_each(|(row, result)| row[4] = cell(&result.concat(), 0));
        Ok(())
    }

    /// A serial column's sequence has a type of its own, which does not follow the column's.
    fn widen_sequence(&mut self, table: &TableId, column: &Column) -> Result<Option<String>> {
        let size = match column.kind() {
            Kind::Int { bits: ..=32, .. } => "integer",
            Kind::Int { .. } | Kind::Decimal { .. } | Kind::Numeric => "bigint",
            _ => return Ok(None),
        };
        let rows = self.query(&format!(
            "SELECT seqrelid::regclass FROM pg_sequence WHERE seqtypid NOT IN ('{size}'::regtype, 'bigint'::regtype) \
             AND seqrelid = pg_get_serial_sequence({}, {})::regclass",
            literal(&PostgresDialect.table(table)),
            literal(&column.name)
        ))?;
        Ok(rows.first().map(|row| format!("ALTER SEQUENCE {} AS {size}", text(row, 0))))
    }

    /// The type may be a domain over the enum, and other columns may be adding the same labels.
    pub fn label_additions(
        &mut self,
        own: &ColumnType,
        known: &[String],
        labels: &[String],
    ) -> Result<Vec<String>> {
        let name = self.row(&format!(
            "WITH RECURSIVE base(id) AS (SELECT {}::regtype::oid UNION SELECT typbasetype FROM pg_type, base WHERE oid = id) \
             SELECT id::regtype FROM base JOIN pg_type ON oid = id AND typtype = 'e'",
            literal(&own.to_string())
        ))?;
        let add = |(position, label): (usize, &String)| {
            let next = labels[position..].iter().find(|label| known.contains(label));
            let place = next.map(|next| format!(" BEFORE {}", literal(next))).unwrap_or_default();
            format!("ALTER TYPE {} ADD VALUE IF NOT EXISTS {}{place}", text(&name, 0), literal(label))
        };
        Ok(labels.iter().enumerate().filter(|(_, label)| !known.contains(label)).map(add).collect())
    }

    /// Whether this server reads a [default](DEFAULT_NEED) as the source did. What it may lack beside built-in
    /// functions and syntax, such as a type that the run is yet to create, is a need of its own.
    fn knows_default(&mut self, need: &str) -> Result<bool> {
        let (version, expression) = need.split_once(' ').unwrap_or_default();
        if version.parse().is_ok_and(|version: u32| version <= self.connection.major_version) {
            return Ok(true);
        }
        match self.connection.fields(&format!("SELECT ({expression}) LIMIT 0")) {
            Err(error) if error.is_transient() || error.kind() == ErrorKind::Cancelled => Err(error),
            Err(error) => Ok(!matches!(error.code(), Some("42883" | "42601" | "42703" | "0A000"))),
            Ok(_) => Ok(true),
        }
    }
}

fn of_class(id: &TableId, row: &Row) -> Design {
    let flags = [(2, "partitioning"), (3, "grants"), (4, "row-level security")];
    let flagged =
        flags.into_iter().filter(|(position, _)| is_true(row, *position)).map(|(_, what)| what.to_owned());
    Design {
        flavour: ENGINE,
        has_heirs: is_true(row, 5),
        comment: cell(row, 1),
        key_name: cell(row, 7).filter(|name| *name != format!("{}_pkey", id.name)),
        key_deferral: cell(row, 13),
        left_behind: flagged
            .chain(cell(row, 6).map(|parents| format!("inheritance from {parents}")))
            .collect(),
        ..Design::default()
    }
}

fn column(column: &Column, row: &Row) -> ColumnDesign {
    let own = Some(expression(row, 2)).filter(|own| !own.text.is_empty());
    let (default, generated) = if column.generated { (None, own) } else { (own, None) };
    ColumnDesign {
        name: column.name.clone(),
        default,
        generated,
        is_virtual: text(row, 4) == "v",
        identity: None,
        comment: cell(row, 5),
        collation: cell(row, 6),
        compares_loosely: is_true(row, 7),
    }
}

fn add_sequence(design: &mut Design, row: &Row) {
    let form = match text(row, 2) {
        "a" => IdentityForm::Always,
        "d" => IdentityForm::ByDefault,
        _ => IdentityForm::Sequence,
    };
    for column in design.columns.iter_mut().filter(|column| column.name == text(row, 1)) {
        column.identity = Some(Identity { next: text(row, 4).parse().ok(), step: number(row, 3), form });
        column.default = None;
    }
    design.left_behind.extend(row[4].is_none().then(|| {
        format!("{}GRANT SELECT ON SEQUENCE {}", Design::unread_number(text(row, 1)), text(row, 6))
    }));
    design.left_behind.extend(is_true(row, 5).then(|| format!("sharing of sequence {}", text(row, 6))));
}

fn index(row: &Row, name_of: impl Fn(&str) -> Option<String>) -> IndexDesign {
    let (mut definition, is_constraint) = (expression(row, 4), is_true(row, 3));
    let words = tokens(&definition.text, Lexis::STANDARD).unwrap_or_default();
    if let Some((_, place)) = words.iter().find(|(token, _)| token.is("USING") && !is_constraint) {
        definition.text.drain(..place.start);
    }
    // Only the columns of the key have options.
    let part = |(number, options): (&str, &str)| {
        Some(IndexPart { column: name_of(number)?, is_descending: options.parse::<u8>().ok()? & 1 == 1 })
    };
    let parts: Option<Vec<IndexPart>> =
        text(row, 7).split(' ').zip(text(row, 8).split(' ')).map(part).collect();
    IndexDesign {
        name: text(row, 1).to_owned(),
        is_unique: is_true(row, 2),
        is_constraint,
        parts: parts.filter(|_| is_true(row, 6)).unwrap_or_default(),
        filter: cell(row, 9).map(|text| Expression { text, needs: definition.needs.clone() }),
        method: None,
        definition,
    }
}

fn add_constraint(design: &mut Design, row: &Row) {
    let (name, is_valid) = (text(row, 1).to_owned(), is_true(row, 3));
    let action = |position| match text(row, position) {
        "r" => Action::Restrict,
        "c" => Action::Cascade,
        "n" => Action::SetNull,
        "d" => Action::SetDefault,
        _ => Action::Nothing,
    };
    match text(row, 2) {
        "c" => design.checks.push(Check { name, condition: expression(row, 4), is_valid }),
        _ if is_true(row, 15) => {
            design.left_behind.push(format!("foreign key {name}, which resets only some columns"))
        }
        _ => design.references.push(Reference {
            name,
            columns: list(row, 6),
            parent_schema: text(row, 7).to_owned(),
            parent: text(row, 8).to_owned(),
            parent_columns: list(row, 9),
            on_delete: action(10),
            on_update: action(11),
            matches_fully: is_true(row, 12),
            is_deferrable: is_true(row, 13),
            is_deferred: is_true(row, 14),
            is_unchecked: !is_valid,
        }),
    }
}
