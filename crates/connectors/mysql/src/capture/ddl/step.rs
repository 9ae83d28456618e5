//! The clauses of CREATE TABLE and ALTER TABLE, as far as they bear on rows.

use super::column::{self, ColumnSpec, TextSpec};
use super::parser::Parser;
use crate::capture::shape::{ForeignKey, Name, Rule};

/// Those that keep the rows which they are given, and only those.
const PLAIN_ENGINES: [&str; 6] = ["innodb", "myisam", "aria", "rocksdb", "tokudb", "memory"];
const NOT_UNDERSTOOD: Step = Step::Unknown("it was altered in a way that is not understood");

#[derive(Debug)]
pub enum Step {
    AddColumn {
        column: ColumnSpec,
        is_conditional: bool,
    },
    ChangeColumn {
        old: String,
        column: ColumnSpec,
        is_conditional: bool,
    },
    RenameColumn {
        old: String,
        new: String,
    },
    DropColumn(String),
    /// The default of this column is set or dropped.
    AlterDefault(String),
    AddKey(Vec<String>),
    DropKey,
    AddUnique,
    AddCheck,
    /// Its name is empty if the server chooses it.
    AddForeignKey(ForeignKey),
    DropForeignKey(String),
    /// It may be of any kind.
    DropConstraint(String),
    DefaultText(TextSpec),
    ConvertText(TextSpec),
    /// The table's engine takes no notice of foreign keys.
    WithoutForeignKeys,
    Versioned,
    /// The columns are as the other steps say, but the rows may not be.
    Doubt(&'static str),
    /// Not even the columns are known.
    Unknown(&'static str),
}

impl Step {
    pub fn keeps_columns(&self) -> bool {
        matches!(self, Step::AlterDefault(_) | Step::AddCheck | Step::DefaultText(_) | Step::Doubt(_))
    }

    /// Whether a tool that copies the rows to a table so altered may drop some, or give them values of its own time.
    pub fn may_lose_in_copy(&self) -> bool {
        match self {
            Step::AddColumn { column, .. } => column.default == Some(column::Literal::Now),
            Step::AddUnique | Step::AddKey(_) | Step::AddForeignKey(_) | Step::AddCheck => true,
            Step::AlterDefault(_) | Step::ConvertText(_) => true,
            _ => false,
        }
    }
}

/// Reads from the list of columns on. Without one, or with a query, the statement does not show the columns.
pub(super) fn of_creation(mut parser: Parser<'_>, table: &Name) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    for item in parser.bracketed()?.items() {
        addition(item, table, &mut steps)?;
    }
    if parser.rest.iter().any(|token| token.is("SELECT")) {
        return None;
    }
    options(parser.until(&["PARTITION BY"]), &mut steps).map(|()| steps)
}

/// Reads from the table's name on, and returns its new one too.
pub(super) fn of_alteration(mut parser: Parser<'_>, table: &Name) -> (Vec<Step>, Option<Name>) {
    const KEEPING_ROWS: [&str; 8] =
        ["ADD", "COALESCE", "REORGANIZE", "ANALYZE", "CHECK", "OPTIMIZE", "REBUILD", "REPAIR"];
    let (mut steps, mut new_name) = (Vec::new(), None);
    for mut item in parser.until(&["PARTITION BY", "REMOVE PARTITIONING", "ORDER BY"]).items() {
        if item.rest.get(1).is_some_and(|token| token.is("PARTITION")) {
            steps.extend(
                (!item.sees(&KEEPING_ROWS)).then_some(Step::Doubt("a partition's rows were removed")),
            );
            break;
        }
        if !item.sees(&["RENAME COLUMN", "RENAME INDEX", "RENAME KEY"]) && item.eat("RENAME") {
            item.eat_any(&["TO", "AS", "="]);
            new_name = item.table();
            steps.extend(new_name.is_none().then_some(NOT_UNDERSTOOD));
        } else if clause(item, table, &mut steps).is_none() {
            steps.push(NOT_UNDERSTOOD);
        }
    }
    (steps, new_name)
}

pub(super) fn drop_index(name: &str) -> Option<Step> {
    name.eq_ignore_ascii_case("PRIMARY").then_some(Step::DropKey)
}

fn clause(mut item: Parser<'_>, table: &Name, steps: &mut Vec<Step>) -> Option<()> {
    #[rustfmt::skip]
    const HARMLESS: [&str; 16] = [
        "ALGORITHM", "LOCK", "FORCE", "ENABLE KEYS", "DISABLE KEYS", "WITH VALIDATION", "WITHOUT VALIDATION",
        "RENAME INDEX", "RENAME KEY", "ALTER INDEX", "ALTER KEY", "ALTER CHECK", "ALTER CONSTRAINT", "DROP CHECK",
        "SECONDARY_LOAD", "SECONDARY_UNLOAD",
    ];
    #[rustfmt::skip]
    const OPTIONS: [&str; 12] = [
        "ENGINE", "DEFAULT", "CHARACTER SET", "CHAR SET", "CHARSET", "COLLATE", "COMMENT", "AUTO_INCREMENT",
        "ROW_FORMAT", "KEY_BLOCK_SIZE", "TABLESPACE", "ENCRYPTION",
    ];
    if item.sees(&HARMLESS) {
    } else if item.sees(&["ADD SYSTEM VERSIONING", "DROP SYSTEM VERSIONING", "WITH SYSTEM VERSIONING"]) {
        steps.push(Step::Unknown("its system versioning was changed"));
    } else if item.eat("ADD") {
        addition(item, table, steps)?;
    } else if item.eat("DROP") {
        steps.extend(removal(item)?);
    } else if item.sees(&["CHANGE", "MODIFY"]) {
        let is_renamed = item.take()?.is("CHANGE");
        item.eat("COLUMN");
        let is_conditional = item.eat("IF EXISTS");
        let old = if is_renamed { item.name()? } else { { item }.name()? };
        let column = column::parse(item, table, steps)?;
        steps.push(Step::ChangeColumn { old, column, is_conditional });
    } else if item.eat("RENAME COLUMN") {
        item.eat("IF EXISTS");
        let old = item.name()?;
        item.eat("TO");
        steps.push(Step::RenameColumn { old, new: item.name()? });
    } else if item.eat("ALTER") {
        item.eat("COLUMN");
        item.eat("IF EXISTS");
        steps.push(Step::AlterDefault(item.name()?));
    } else if item.eat("CONVERT TO") {
        let mut text = TextSpec::default();
        while text.read(&mut item)? {}
        steps.push(Step::ConvertText(text));
    } else if item.sees(&OPTIONS) || item.rest.get(1)?.is("=") {
        options(item, steps)?;
    } else {
        return None;
    }
    Some(())
}

fn removal(mut item: Parser<'_>) -> Option<Option<Step>> {
    let name = |mut item: Parser<'_>| {
        item.eat("IF EXISTS");
        item.name()
    };
    Some(if item.eat("PRIMARY KEY") {
        Some(Step::DropKey)
    } else if item.eat_any(&["INDEX", "KEY"]) {
        drop_index(&name(item)?)
    } else if item.eat("FOREIGN KEY") {
        Some(Step::DropForeignKey(name(item)?))
    } else if item.eat("CONSTRAINT") {
        let name = name(item)?;
        drop_index(&name).or(Some(Step::DropConstraint(name)))
    } else if item.sees(&["PERIOD FOR", "PERIOD IF"]) {
        None
    } else {
        item.eat("COLUMN");
        Some(Step::DropColumn(name(item)?))
    })
}

/// A column, a list of them, an index or a constraint.
fn addition(mut item: Parser<'_>, table: &Name, steps: &mut Vec<Step>) -> Option<()> {
    const CONSTRAINTS: [&str; 4] = ["PRIMARY KEY", "UNIQUE", "FOREIGN KEY", "CHECK"];
    const INDEXES: [&str; 8] =
        ["INDEX", "KEY", "FULLTEXT", "SPATIAL", "VECTOR INDEX", "VECTOR KEY", "PERIOD FOR", "PERIOD IF"];
    let mut name = None;
    if item.eat("CONSTRAINT") {
        item.eat("IF NOT EXISTS");
        name = if item.sees(&CONSTRAINTS) { None } else { item.name() };
    }
    if item.eat("PRIMARY KEY") {
        item.until(&["("]);
        steps.push(Step::AddKey(item.columns()?));
    } else if item.eat("UNIQUE") {
        steps.push(Step::AddUnique);
    } else if item.eat("CHECK") {
        steps.push(Step::AddCheck);
    } else if item.eat("FOREIGN KEY") {
        item.eat("IF NOT EXISTS");
        let index_name = item.until(&["("]).name().filter(|_| item.server.is_mariadb);
        let columns = item.columns()?;
        item.eat("REFERENCES");
        steps.push(foreign_key(&mut item, table, name.or(index_name), columns)?);
    } else if !item.sees(&INDEXES) {
        item.eat("COLUMN");
        let is_conditional = item.eat("IF NOT EXISTS");
        let Some(list) = item.bracketed() else {
            let column = column::parse(item, table, steps)?;
            steps.push(Step::AddColumn { column, is_conditional });
            return Some(());
        };
        for item in list.items() {
            // Lists do not nest.
            if is_conditional || item.sees(&["(", "COLUMN", "IF", "CONSTRAINT"]) {
                return None;
            }
            addition(item, table, steps)?;
        }
    }
    Some(())
}

/// Reads what follows REFERENCES.
pub(super) fn foreign_key(
    item: &mut Parser<'_>,
    table: &Name,
    name: Option<String>,
    columns: Vec<String>,
) -> Option<Step> {
    let parent = item.table_in(&table.schema)?;
    let parent_columns = if item.sees(&["("]) { item.columns()? } else { Vec::new() };
    let (on_delete, on_update) = Default::default();
    let mut key =
        ForeignKey { name: name.unwrap_or_default(), columns, parent, parent_columns, on_delete, on_update };
    item.eat_any(&["MATCH FULL", "MATCH PARTIAL", "MATCH SIMPLE"]);
    while item.sees(&["ON DELETE", "ON UPDATE"]) {
        item.take();
        let rule = if item.take()?.is("DELETE") { &mut key.on_delete } else { &mut key.on_update };
        let actions = ["CASCADE", "RESTRICT", "NO ACTION", "SET NULL", "SET DEFAULT"];
        *rule = Rule::new(actions.into_iter().find(|words| item.eat(words))?.to_owned());
    }
    Some(Step::AddForeignKey(key))
}

fn options(mut parser: Parser<'_>, steps: &mut Vec<Step>) -> Option<()> {
    let mut text = TextSpec::default();
    while !parser.is_done() {
        if parser.eat("ENGINE") {
            let engine = parser.setting()?;
            steps.extend((engine != "innodb").then_some(Step::WithoutForeignKeys));
            steps.extend(
                (!PLAIN_ENGINES.contains(&&*engine)).then_some(Step::Doubt("it has an unusual engine")),
            );
        } else if parser.eat("WITH SYSTEM VERSIONING") {
            steps.push(Step::Versioned);
        } else if !text.read(&mut parser)? {
            parser.skip();
        }
    }
    steps.extend((!text.is_empty()).then_some(Step::DefaultText(text)));
    Some(())
}
