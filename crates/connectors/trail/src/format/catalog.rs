//! The definitions of a trail's tables.

use std::sync::Arc;

use rowferry_core::change::{Alteration, Cascade, Definition, Origin, OwnedRow, Row, SourceTable};
use rowferry_core::design::Design;
use rowferry_core::{Case, Column, Kind, Lexis, Relation};
use serde::{Deserialize, Deserializer, Serialize};

use super::Address;

#[derive(Clone, Serialize, Deserialize)]
pub struct Table {
    pub name: SourceTable,
    database: Option<String>,
    pub origin: Origin,
    pub columns: Vec<Column>,
    pub key: Vec<usize>,
    has_unique_key: bool,
    enforces_key: bool,
    own_rows_only: bool,
    default_case: Option<Case>,
    identity: Option<String>,
    unlogged: Vec<usize>,
    cascades: Vec<Cascade>,
    #[serde(serialize_with = "rowferry_core::stored::shared::serialize", deserialize_with = "stored_design")]
    pub design: Option<Arc<Design>>,
}

/// The first trails have no lexis, and imply it by these flavours. The list is closed.
fn stored_design<'de, D: Deserializer<'de>>(stored: D) -> Result<Option<Arc<Design>>, D::Error> {
    Ok(Option::<Design>::deserialize(stored)?.map(|design| {
        let lexis = match (design.lexis, design.flavour) {
            (Lexis::STANDARD, "mysql" | "mariadb" | "oceanbase") => Lexis::ESCAPES,
            (Lexis::STANDARD, "sqlite" | "sqlserver") => Lexis::BRACKETS,
            (lexis, _) => lexis,
        };
        Arc::new(Design { lexis, ..design })
    }))
}

impl Table {
    /// `None` unless it is a table's, and defined for a log.
    pub fn of(definition: &Definition) -> Option<Self> {
        let Definition { relation, unlogged, cascades, origin, .. } = definition.clone();
        Some(Self {
            name: SourceTable { schema: relation.schema.unwrap_or_default(), name: relation.table? },
            database: relation.database,
            origin: origin?,
            columns: relation.columns,
            key: relation.key,
            has_unique_key: relation.has_unique_key,
            enforces_key: relation.enforces_key,
            own_rows_only: relation.own_rows_only,
            default_case: relation.default_case,
            identity: relation.identity,
            unlogged,
            cascades,
            design: relation.design,
        })
    }

    pub fn definition(&self) -> Definition {
        let own = self.clone();
        let relation = Relation {
            label: own.name.to_string(),
            table: Some(own.name.name),
            schema: Some(own.name.schema),
            database: own.database,
            columns: own.columns,
            key: own.key,
            has_unique_key: own.has_unique_key,
            enforces_key: own.enforces_key,
            own_rows_only: own.own_rows_only,
            default_case: own.default_case,
            identity: own.identity,
            design: own.design,
            ..Relation::default()
        };
        Definition { relation, unlogged: own.unlogged, cascades: own.cascades, ..Definition::default() }
    }

    fn is_sound(&self) -> bool {
        self.key.iter().chain(&self.unlogged).all(|&position| position < self.columns.len())
            && self.columns.iter().all(is_sound)
    }
}

/// Whether its type is one that conversion can work with.
fn is_sound(column: &Column) -> bool {
    let is_in_range = match *column.kind() {
        Kind::Int { bits, .. } => (1..=64).contains(&bits),
        Kind::Decimal { precision, scale } => precision <= 1000 && (-1000..=1000).contains(&scale),
        Kind::Time { precision } | Kind::Duration { precision } => precision <= 6,
        Kind::Timestamp { precision } | Kind::Instant { precision } => precision <= 6,
        _ => true,
    };
    let parts = column.column_type.shape.iter().flat_map(|shape| shape.parts());
    is_in_range && parts.chain(&column.column_type.members).all(is_sound)
}

/// What a frame about a table holds.
#[derive(Clone, Serialize, Deserialize)]
pub struct TableNews {
    /// The last such frame before this one, so that all can be found without reading the changes.
    pub previous: Option<Address>,
    /// Changes name the table by it. It is free again once the table is dropped.
    pub number: usize,
    /// `None` if it is dropped.
    pub table: Option<Table>,
    pub alterations: Vec<Alteration>,
    /// Each is one cell.
    pub fills: Vec<(String, Vec<u8>)>,
    pub is_replaced: bool,
}

impl TableNews {
    pub fn dropped(number: usize) -> Self {
        Self {
            previous: None,
            number,
            table: None,
            alterations: Vec::new(),
            fills: Vec::new(),
            is_replaced: false,
        }
    }

    pub fn definition(&self) -> Option<Definition> {
        let fill = |(name, cell): &(String, Vec<u8>)| {
            Some((name.clone(), OwnedRow::from_iter(Row::checked(cell, 1)?.cells())))
        };
        Some(Definition {
            alterations: self.alterations.clone(),
            fills: self.fills.iter().filter_map(fill).collect(),
            is_replaced: self.is_replaced,
            ..self.table.as_ref()?.definition()
        })
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Catalog {
    /// That of the last table to be defined. With none, the trail has never had a table.
    pub origin: Option<Origin>,
    /// By their numbers.
    pub tables: Vec<Option<Table>>,
}

impl Catalog {
    pub fn is_sound(&self) -> bool {
        self.tables.iter().flatten().all(Table::is_sound)
    }

    pub fn get(&self, number: usize) -> Option<&Table> {
        self.tables.get(number)?.as_ref()
    }

    /// The table's own, or else the first that is free.
    pub fn number_for(&self, name: &SourceTable) -> usize {
        let own = self.tables.iter().position(|own| own.as_ref().is_some_and(|own| own.name == *name));
        own.or_else(|| self.tables.iter().position(Option::is_none)).unwrap_or(self.tables.len())
    }

    /// Returns the table's name, or `None` if the news makes no sense.
    pub fn apply(&mut self, news: &TableNews) -> Option<SourceTable> {
        let name = match &news.table {
            None => self.get(news.number)?.name.clone(),
            Some(table) => {
                let has_fills = news.fills.iter().all(|(_, cell)| Row::checked(cell, 1).is_some());
                (table.is_sound() && has_fills && news.number == self.number_for(&table.name))
                    .then_some(())?;
                self.origin = Some(table.origin);
                table.name.clone()
            }
        };
        self.tables.resize(self.tables.len().max(news.number + 1), None);
        self.tables[news.number] = news.table.clone();
        Some(name)
    }
}
