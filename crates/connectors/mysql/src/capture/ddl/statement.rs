//! The kind of a statement, and the tables that it names.

use rowferry_sql::Token;

use super::parser::{Logged, Parser};
use super::step::{self, Step};
use crate::capture::shape::Name;
use crate::server::Server;

#[derive(Debug)]
pub enum Creation {
    Steps(Vec<Step>),
    Like(Name),
    Unknown,
}

#[derive(Debug)]
pub enum Statement {
    Create {
        table: Name,
        is_conditional: bool,
        creation: Creation,
    },
    Alter {
        table: Name,
        steps: Vec<Step>,
        new_name: Option<Name>,
    },
    Drop(Vec<Name>),
    /// In the order in which they are made.
    Rename(Vec<(Name, Name)>),
    Truncate(Name),
    DropDatabase(String),
    /// The database is made, or its defaults change.
    DefineDatabase(String),
    /// A view, a function or a trigger is made, which lets a statement write to tables that it does not name.
    /// A trigger comes with its name and its table.
    Indirection(Option<(String, Name)>),
    /// It moves rows of these tables, and the log does not show which.
    Moves(Vec<Name>),
    /// It is logged in place of its rows. Any of its names may be a table's or a function's.
    Write {
        targets: Vec<Name>,
        names: Vec<Name>,
    },
    /// As `Write`, where any table may be meant.
    Call,
    Other,
}

impl Statement {
    /// The tables that it acts on.
    pub fn tables(&self) -> Vec<&Name> {
        match self {
            Self::Create { table, .. } | Self::Truncate(table) | Self::Indirection(Some((_, table))) => {
                vec![table]
            }
            Self::Alter { table, new_name, .. } => [table].into_iter().chain(new_name).collect(),
            Self::Drop(names) | Self::Moves(names) | Self::Write { targets: names, .. } => {
                names.iter().collect()
            }
            Self::Rename(pairs) => pairs.iter().flat_map(|(from, to)| [from, to]).collect(),
            _ => Vec::new(),
        }
    }

    /// The names whose rows may have other columns after it.
    pub fn redefined(&self) -> Vec<&Name> {
        match self {
            Self::Alter { steps, new_name: None, .. } if steps.iter().all(Step::keeps_columns) => Vec::new(),
            Self::Create { is_conditional: false, .. }
            | Self::Alter { .. }
            | Self::Drop(_)
            | Self::Rename(_) => self.tables(),
            _ => Vec::new(),
        }
    }

    pub fn renames(&self) -> Vec<(&Name, &Name)> {
        match self {
            Self::Rename(pairs) => pairs.iter().map(|(from, to)| (from, to)).collect(),
            Self::Alter { table, new_name: Some(new_name), .. } if new_name != table => {
                vec![(table, new_name)]
            }
            _ => Vec::new(),
        }
    }

    /// The names that it may bring into being.
    pub fn new_names(&self) -> Vec<&Name> {
        match self {
            Self::Create { .. } | Self::Moves(_) => self.tables(),
            _ => self.renames().into_iter().map(|(_, to)| to).collect(),
        }
    }
}

impl Logged {
    pub fn parse(&self, server: &Server) -> Statement {
        let tokens = self.tokens(server);
        let mut parser = Parser { rest: &tokens, logged: self, server };
        while parser.eat("SET STATEMENT") {
            parser.until(&["FOR"]);
            parser.take();
        }
        statement(parser).unwrap_or_else(|| write(parser))
    }
}

fn statement(mut parser: Parser<'_>) -> Option<Statement> {
    const HARMLESS: [&str; 9] =
        ["GRANT", "REVOKE", "FLUSH", "SET", "INSTALL", "UNINSTALL", "OPTIMIZE", "RENAME USER", "RELEASE"];
    const ANALYSES: [&str; 4] =
        ["ANALYZE TABLE", "ANALYZE TABLES", "ANALYZE LOCAL", "ANALYZE NO_WRITE_TO_BINLOG"];
    let tables = |parser: Parser<'_>| parser.items().map(|mut item| item.table()).collect::<Option<_>>();
    Some(if parser.is_done() || parser.sees(&HARMLESS) || parser.sees(&ANALYSES) {
        Statement::Other
    } else if parser.eat("CREATE") {
        create(parser)?
    } else if parser.eat("ALTER") {
        alter(parser)?
    } else if parser.eat_any(&["DROP TABLE", "DROP TABLES"]) {
        parser.eat("IF EXISTS");
        Statement::Drop(tables(parser)?)
    } else if parser.eat_any(&["DROP DATABASE", "DROP SCHEMA"]) {
        parser.eat("IF EXISTS");
        Statement::DropDatabase(Name::folded(&parser.name()?, parser.server))
    } else if parser.eat("DROP INDEX") {
        parser.eat("IF EXISTS");
        let steps = step::drop_index(&parser.name()?).into_iter().collect();
        parser.eat("ON");
        Statement::Alter { table: parser.table()?, steps, new_name: None }
    } else if parser.eat("DROP") {
        Statement::Other
    } else if parser.eat_any(&["RENAME TABLE", "RENAME TABLES"]) {
        parser.eat("IF EXISTS");
        let pair = |mut item: Parser<'_>| {
            let from = item.table()?;
            item.skip_wait();
            item.eat("TO");
            Some((from, item.table()?))
        };
        Statement::Rename(parser.items().map(pair).collect::<Option<_>>()?)
    } else if parser.eat_any(&["TRUNCATE TABLE", "TRUNCATE"]) {
        Statement::Truncate(parser.table()?)
    } else if parser.eat_any(&["REPAIR TABLE", "REPAIR TABLES"]) {
        Statement::Moves(tables(parser)?)
    } else if parser.sees(&["SELECT", "DO", "CALL"]) {
        Statement::Call
    } else {
        return None;
    })
}

fn create(mut parser: Parser<'_>) -> Option<Statement> {
    let replaces = parser.eat("OR REPLACE");
    if parser.eat("TABLE") {
        let is_conditional = parser.eat("IF NOT EXISTS");
        let table = parser.table()?;
        let creation = match parser.eat_any(&["LIKE", "( LIKE"]) {
            true => Creation::Like(parser.table()?),
            false => step::of_creation(parser, &table).map_or(Creation::Unknown, Creation::Steps),
        };
        return Some(Statement::Create { table, is_conditional, creation });
    }
    if parser.eat_any(&["DATABASE", "SCHEMA"]) {
        if parser.eat("IF NOT EXISTS") {
            return Some(Statement::Other);
        }
        let schema = Name::folded(&parser.name()?, parser.server);
        return Some(if replaces {
            Statement::DropDatabase(schema)
        } else {
            Statement::DefineDatabase(schema)
        });
    }
    if parser.eat("UNIQUE INDEX") {
        parser.until(&["ON"]);
        parser.take();
        return Some(Statement::Alter {
            table: parser.table()?,
            steps: vec![Step::AddUnique],
            new_name: None,
        });
    }
    Some(indirection(parser).unwrap_or(Statement::Other))
}

fn indirection(mut parser: Parser<'_>) -> Option<Statement> {
    parser.until(&["VIEW", "FUNCTION", "TRIGGER", "PROCEDURE", "EVENT", "TABLE", "INDEX"]);
    if !parser.eat("TRIGGER") {
        return parser.sees(&["VIEW", "FUNCTION"]).then_some(Statement::Indirection(None));
    }
    parser.eat("IF NOT EXISTS");
    let trigger = parser.table()?;
    parser.until(&["ON"]);
    parser.take();
    Some(Statement::Indirection(Some((trigger.table, parser.table_in(&trigger.schema)?))))
}

fn alter(mut parser: Parser<'_>) -> Option<Statement> {
    if parser.eat_any(&["DATABASE", "SCHEMA"]) {
        let is_named = !parser.sees(&["DEFAULT", "CHARACTER SET", "CHARSET", "COLLATE"]);
        let schema = if is_named { parser.name()? } else { parser.logged.schema.clone() };
        return Some(Statement::DefineDatabase(Name::folded(&schema, parser.server)));
    }
    let mut drops_duplicates = false;
    while parser.sees(&["IGNORE", "ONLINE"]) {
        drops_duplicates |= parser.take()?.is("IGNORE");
    }
    if !parser.eat("TABLE") {
        return Some(Statement::Other);
    }
    parser.eat("IF EXISTS");
    let table = parser.table()?;
    parser.skip_wait();
    if parser.rest.iter().any(|token| token.is("TABLE")) {
        // A partition changes places with a table.
        parser.until(&["TABLE"]);
        parser.take();
        return Some(Statement::Moves(vec![table, parser.table()?]));
    }
    let (mut steps, new_name) = step::of_alteration(parser, &table);
    steps.extend(drops_duplicates.then_some(Step::Doubt("ALTER IGNORE may have removed some of its rows")));
    Some(Statement::Alter { table, steps, new_name })
}

fn write(mut parser: Parser<'_>) -> Statement {
    let names = |parser: Parser<'_>| {
        let starts = (0..parser.rest.len()).filter(|&start| {
            let is_name = matches!(parser.rest[start], Token::Word(_) | Token::Quoted(_));
            is_name && !(start > 0 && parser.rest[start - 1].is("."))
        });
        starts
            .filter_map(|start| Parser { rest: &parser.rest[start..], ..parser }.table())
            .collect::<Vec<_>>()
    };
    let all = names(parser);
    // What an insertion reads from is only read.
    let targets = match parser.eat_any(&["INSERT", "REPLACE"]) {
        true => {
            while parser.eat_any(&["LOW_PRIORITY", "DELAYED", "HIGH_PRIORITY", "IGNORE", "INTO"]) {}
            parser.table().map(|target| vec![target])
        }
        false => None,
    };
    Statement::Write { targets: targets.unwrap_or_else(|| all.clone()), names: all }
}
