//! The list of tables in an options file: `replication.table.N.source` and `replication.table.N.sink`.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use rowferry_core::{Error, Mode, Result};

use super::options::{Id, Side};
use super::settings::{Setting, Settings};
use super::tables::TablePair;
use crate::secrets::shown;

const EXCLUDED: [Id; 5] =
    [Id::Table(Side::Source), Id::Table(Side::Sink), Id::Query, Id::WatermarkColumn, Id::WatermarkValue];
const EXCLUDED_WHEN_STAGED: [Id; 2] = [Id::StagingTable, Id::StagingAlias];

/// The pairs in numeric order or, with no list, the one that the table options name.
pub fn pairs(settings: &Settings, mode: Mode, to_file: bool) -> Result<Vec<TablePair<'_>>> {
    let mut numbered: BTreeMap<usize, TablePair<'_>> = BTreeMap::new();
    for setting in settings.iter().filter(|setting| setting.definition.id == Id::Catalog) {
        let (number, side) = parse_key(setting)?;
        if setting.value.trim().is_empty() || setting.value.trim().ends_with('*') {
            return Err(setting.wrong("one table's name"));
        }
        let pair = numbered.entry(number).or_default();
        *if side == Side::Source { &mut pair.source } else { &mut pair.sink } = Some(setting);
    }
    if numbered.is_empty() {
        let [source, sink] = [Side::Source, Side::Sink].map(|side| settings.get(Id::Table(side)));
        return Ok(vec![TablePair { source, sink }]);
    }

    let is_staged = matches!(mode, Mode::CompleteAtomic | Mode::Incremental);
    let mut excluded = EXCLUDED.iter().chain(EXCLUDED_WHEN_STAGED.iter().filter(|_| is_staged));
    if let Some(setting) = excluded.find_map(|&id| settings.get(id)) {
        return Err(Error::usage(format!("{} cannot be used beside replication.table.N.*", setting.name)));
    }
    if to_file && mode.replaces() && numbered.len() > 1 {
        return Err(Error::usage("each table of replication.table.N.* would replace the same file")
            .with_hint("write a file for each table with rowferry copy SOURCE FOLDER/"));
    }
    for number in 1..=numbered.len() {
        let missing = match numbered.get(&number) {
            None | Some(TablePair { source: None, .. }) => Side::Source,
            Some(TablePair { sink: None, .. }) => Side::Sink,
            Some(_) => continue,
        };
        return Err(Error::usage(format!("replication.table.{number}.{} is missing", missing.name()))
            .with_hint("number the tables from 1 without a gap, and give each a source and a sink"));
    }
    Ok(numbered.into_values().collect())
}

fn parse_key(setting: &Setting) -> Result<(usize, Side)> {
    let parts = setting.name[setting.definition.keys[0].len()..].split_once('.');
    let parsed = parts.and_then(|(written, half)| {
        // With 01 beside 1, one pair would silently take another's place.
        let number = written.parse::<NonZeroUsize>().ok().filter(|number| number.to_string() == written)?;
        Some((number.get(), [Side::Source, Side::Sink].into_iter().find(|side| side.name() == half)?))
    });
    parsed.ok_or_else(|| {
        Error::usage(format!("the key {} is unknown", shown(&setting.name)))
            .with_hint("write replication.table.N.source and replication.table.N.sink, with N from 1")
    })
}
