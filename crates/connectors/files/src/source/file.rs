//! One of a table's files, and where its columns go among the table's.

use rowferry_core::{Cancel, Collector, Column, Endpoint, Relation, Result, Selection, Wanted};

use super::partitions;
use crate::bytes::{Input, Location};
use crate::format::{Format, Piece, ReadTable};

pub struct File {
    pub reader: Box<dyn ReadTable>,
    pub relation: Relation,
    /// The table's column for each of its own; `None` for one that is not selected.
    pub order: Vec<Option<usize>>,
    /// The table's columns that its path gives, and their values.
    pub constants: Vec<(usize, String)>,
    pub partitions: Vec<(String, Option<String>)>,
}

impl File {
    pub fn open(endpoint: &Endpoint, location: Location, cancel: &Cancel) -> Result<Box<dyn ReadTable>> {
        (Format::of(endpoint, &location)?.reader)(endpoint, Input::open(location, cancel)?)
    }

    /// `root` is the folder below which the path gives columns, unless the file has them itself.
    pub fn describe(
        mut reader: Box<dyn ReadTable>,
        selection: &Selection,
        root: Option<&Location>,
    ) -> Result<Self> {
        let relation = reader.describe(selection)?;
        let mut partitions =
            root.map(|root| partitions::of(&reader.input().location, root)).unwrap_or_default();
        partitions
            .retain(|(name, _)| relation.columns.iter().all(|own| !own.name.eq_ignore_ascii_case(name)));
        let order = (0..relation.columns.len()).map(Some).collect();
        Ok(Self { reader, relation, order, constants: Vec::new(), partitions })
    }

    pub fn byte_count(&self) -> u64 {
        self.relation.estimated_bytes.unwrap_or(0)
    }

    /// `wanted` speaks of the table's columns.
    pub fn settle(&mut self, wanted: Wanted<'_>) -> Result<()> {
        let Wanted::Columns(sinks) = wanted else { return self.reader.settle(&mut self.relation, wanted) };
        let own: Vec<Option<&Column>> = self.order.iter().map(|column| sinks[(*column)?]).collect();
        self.reader.settle(&mut self.relation, Wanted::Columns(&own))
    }

    pub fn read(&self, piece: Piece, out: &mut Collector<'_>) -> Result<()> {
        out.arranged(&self.order, &self.constants, |out| self.reader.read(piece, out))
    }
}
