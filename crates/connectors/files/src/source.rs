//! A file or a folder as a source. A folder's files are open only while they are read.

use std::sync::Arc;

use parking_lot::RwLock;
use rowferry_core::{
    Cancel, Collector, Cut, Endpoint, Error, Listed, ListedKind, ReadOptions, Reader, Relation, Result,
    Selection, Slice, Slices, Source, SourceTraits, Wanted,
};

use crate::bytes::{Input, Location};
use crate::folder::{Contents, Place};
use crate::format::{Format, ReadTable};

pub struct FileSource {
    place: Place,
    endpoint: Endpoint,
    cancel: Cancel,
    /// Of a folder, as it was when the source was opened.
    contents: Contents,
    /// A single file, from when it is opened until it is described.
    single: Option<Box<dyn ReadTable>>,
    is_repeatable: bool,
    tables: Tables,
}

/// By the relation's position; `None` for a selection that could not be described.
#[derive(Clone, Default)]
struct Tables(Arc<[Option<SharedTable>]>);

type SharedTable = RwLock<Box<dyn ReadTable>>;

impl Tables {
    fn of(&self, relation: &Relation) -> &SharedTable {
        self.0[relation.position].as_ref().expect("the relation has been described")
    }
}

fn reader(endpoint: &Endpoint, location: Location, cancel: &Cancel) -> Result<Box<dyn ReadTable>> {
    (Format::of(endpoint, &location)?.reader)(endpoint, Input::open(location, cancel)?)
}

impl FileSource {
    pub fn open(place: Place, endpoint: &Endpoint, cancel: &Cancel) -> Result<Self> {
        let (mut single, contents) = match &place {
            Place::File(location) => (Some(reader(endpoint, location.clone(), cancel)?), Contents::default()),
            Place::Folder(folder) => (None, folder.contents()?),
        };
        let is_repeatable = single.as_mut().is_none_or(|file| file.input().is_repeatable());
        let (endpoint, cancel) = (endpoint.clone(), cancel.clone());
        Ok(Self { place, endpoint, cancel, contents, single, is_repeatable, tables: Tables::default() })
    }

    fn describe_file(&mut self, selection: &Selection) -> Result<(Relation, Box<dyn ReadTable>)> {
        let Place::Folder(folder) = &self.place else {
            let mut table = self.single.take().expect("a single file is described once");
            return Ok((table.describe(selection)?, table));
        };
        let folder = folder.0.display();
        let name = selection.table.as_ref().filter(|_| selection.query.is_none());
        let name =
            name.ok_or_else(|| Error::usage(format!("--query needs a database, and {folder} is a folder")))?;
        let (name, path) = self.contents.find(name)?.ok_or_else(|| {
            Error::usage(format!("the folder {folder} has no file for the table {name}"))
                .with_hint("a table is named by its file's name without the extension")
        })?;
        let mut table = reader(&self.endpoint, Location::Path(path), &self.cancel)?;
        let relation = Relation { table: Some(name), ..table.describe(selection)? };
        table.input().rest();
        Ok((relation, table))
    }
}

impl Source for FileSource {
    fn traits(&self) -> SourceTraits {
        SourceTraits { engine: crate::ENGINE, has_schemas: false, is_repeatable: self.is_repeatable }
    }

    fn identity(&mut self) -> Result<String> {
        Ok(format!("file {}", self.place.canonical().map_or(Location::Stdin, Location::Path)))
    }

    fn list(&mut self, _: Option<&str>) -> Result<Option<Vec<Listed>>> {
        let tables = self.contents.tables.keys().map(|name| (name, ListedKind::Table));
        let others = self.contents.others.iter().map(|(name, reason)| (name, ListedKind::NoTable(reason)));
        let listed = |(name, kind): (&String, _)| Listed {
            schema: String::new(),
            in_default_schema: true,
            is_visible: true,
            name: name.clone(),
            kind,
        };
        Ok(matches!(self.place, Place::Folder(_)).then(|| tables.chain(others).map(listed).collect()))
    }

    fn describe(&mut self, selections: &[Selection], _: &ReadOptions) -> Result<Vec<Result<Relation>>> {
        if let (Place::File(location), 2..) = (&self.place, selections.len()) {
            return Err(Error::usage(format!(
                "{location} is a single table, and cannot be copied as several"
            )));
        }
        let (mut relations, mut tables) = (Vec::new(), Vec::new());
        for (position, selection) in selections.iter().enumerate() {
            self.cancel.check()?;
            let (relation, table) = match self.describe_file(selection) {
                Ok((relation, table)) => (Ok(Relation { position, ..relation }), Some(RwLock::new(table))),
                Err(error) => (Err(error), None),
            };
            relations.push(relation);
            tables.push(table);
        }
        self.tables = Tables(tables.into());
        Ok(relations)
    }

    fn settle(&mut self, relation: &mut Relation, wanted: Wanted<'_>) -> Result<()> {
        self.tables.of(relation).write().settle(relation, wanted)
    }

    fn more_readers(&mut self, relations: &[&Relation], most: usize) -> Result<Vec<Box<dyn Reader>>> {
        let pieces: usize =
            relations.iter().map(|relation| self.tables.of(relation).read().cut(most + 1).len()).sum();
        Ok((1..pieces).take(most).map(|_| Box::new(self.tables.clone()) as _).collect())
    }

    fn slice(&mut self, relation: &Relation, cut: Cut<'_>) -> Result<Slices> {
        let count = if let Cut::Fastest(count) | Cut::Resumable(count) = cut { count } else { 1 };
        let pieces = self.tables.of(relation).read().cut(count);
        let slices = pieces.iter().map(|piece| Slice(format!("{} {}", piece.start, piece.end))).collect();
        Ok(Slices { slices, bounds: None })
    }
}

impl Reader for FileSource {
    fn read(&mut self, relation: &Relation, slice: &Slice, out: &mut Collector<'_>) -> Result<()> {
        self.tables.read(relation, slice, out)
    }
}

impl Reader for Tables {
    fn read(&mut self, relation: &Relation, slice: &Slice, out: &mut Collector<'_>) -> Result<()> {
        let bounds =
            slice.0.split_once(' ').and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
        self.of(relation).read().read(bounds.expect("this source made the slice"), out)
    }
}
