//! What ReplicaDB's options mean, as a pipeline.

use std::num::{NonZeroU64, NonZeroUsize};

use rowferry_core::convert::Loss;
use rowferry_core::{
    Allowance, AllowanceScope, Endpoint, Error, LoadOptions, Mode, Name, NameCase, Pipeline, RateLimit,
    ReadOptions, Result, Selection, Since, Spelling, Staging, Strategy, Tables, Watermark,
};

use super::options::{Id, Side};
use super::settings::{Setting, Settings};
use super::tables::{table_copy, table_name};
use super::{catalog, documents, kafka, s3};
use crate::{allow, registry, run};

const DEFAULT_JOBS: NonZeroUsize = NonZeroUsize::new(4).unwrap();
const MODES: [(&str, Mode); 3] = [
    ("complete", Mode::Complete),
    ("complete-atomic", Mode::CompleteAtomic),
    ("incremental", Mode::Incremental),
];
const LOAD_MODE: &str = "rowferry.load_mode";
const ONE_OR_MORE: &str = "a whole number of 1 or more";

/// One for each pair of tables, in the order in which they run.
pub fn pipelines(settings: &Settings) -> Result<Vec<Pipeline>> {
    settings.switch(Id::DisableEscape)?;
    let (source, from_file) = endpoint(settings, Side::Source)?;
    let (mut sink, to_file) = endpoint(settings, Side::Sink)?;
    let load_mode = sink.parameter(LOAD_MODE).is_none() || sink.switch(LOAD_MODE)?;
    sink.parameters.retain(|(name, _)| name != LOAD_MODE);
    let kilobytes: Option<u64> = settings.number(Id::Throttling, "a whole number of 0 or more")?;
    let mut common = Pipeline {
        source,
        sink,
        // Its jobs have always taken what a plain query gives, and have no option by which to ask for that.
        read: ReadOptions { may_lose_snapshot: true, may_miss_policies: true, ..ReadOptions::default() },
        load: LoadOptions { load_mode, ..load_options(settings, to_file)? },
        name_case: if settings.switch(Id::QuotedIdentifiers)? { NameCase::Keep } else { NameCase::Fold },
        allow: allowances(settings)?,
        jobs: settings.number(Id::Jobs, ONE_OR_MORE)?.or(Some(DEFAULT_JOBS)),
        batch_rows: settings.number(Id::FetchSize, ONE_OR_MORE)?,
        rate_limit: kilobytes
            .and_then(|rate| NonZeroU64::new(rate.saturating_mul(1024)))
            .map(RateLimit::PerReader),
        rehearsal: run::rehearsal(settings.switch(Id::DryRun)?, settings.switch(Id::CheckValues)?),
        ..Pipeline::default()
    };
    s3::adapt(&mut common)?;
    let to_kafka = registry::find(&common.sink.url)?.is_kafka();
    let pipeline = |pair| {
        let mut entry = table_copy(settings, pair, from_file, to_file || to_kafka)?;
        entry.selection.watermark = watermark(settings, &entry.selection)?;
        let mut pipeline = common.clone();
        documents::adapt(settings, pair, &mut pipeline, &mut entry)?;
        if to_kafka {
            kafka::adapt(pair, &mut pipeline, &mut entry)?;
        }
        Ok(Pipeline { tables: Tables { include: vec![entry], ..Tables::default() }, ..pipeline })
    };
    catalog::pairs(settings, common.load.mode, to_file)?.into_iter().map(pipeline).collect()
}

fn watermark(settings: &Settings, selection: &Selection) -> Result<Option<Watermark>> {
    let refuse = |setting: &Setting, need: &str| Err(Error::usage(format!("{} needs {need}", setting.name)));
    match (settings.get(Id::WatermarkColumn), settings.get(Id::WatermarkValue)) {
        (None, None) => Ok(None),
        (None, Some(value)) => refuse(value, "--incremental-watermark-column"),
        (Some(column), _) if settings.choice(Id::Mode, &MODES)? != Some(Mode::Incremental) => {
            refuse(column, "--mode incremental")
        }
        (Some(column), _) if selection.table.is_none() => {
            refuse(column, "a database table's name in --source-table, and no --source-query")
        }
        (Some(column), value) => Ok(Some(Watermark {
            column: Name::parse(&column.value, Spelling::Folded),
            since: Since::Value(value.map(|value| value.value.trim().to_owned())),
            look_back: None,
        })),
    }
}

/// The endpoint, and whether it is a file.
fn endpoint(settings: &Settings, side: Side) -> Result<(Endpoint, bool)> {
    let name = side.name();
    let url = settings.text(Id::Connect(side)).ok_or_else(|| {
        Error::usage(format!("--{name}-connect is missing"))
            .with_hint(format!("give it, or {name}.connect in an options file; --help lists the options"))
    })?;
    let is_file = registry::find(url).map_err(|error| error.context(name))?.is_files();
    let file_format =
        settings.choice(Id::FileFormat(side), &["csv", "jsonl", "parquet", "orc"].map(|name| (name, name)));
    let file_format =
        file_format.map_err(|error| error.with_hint("no other file format is supported yet"))?;

    let mut parameters = Vec::new();
    if is_file {
        // Naming a format also tells the connector to guess nothing from the file or its name.
        parameters.push(("format".to_owned(), "DEFAULT".to_owned()));
        parameters.push(("file.format".to_owned(), file_format.unwrap_or("csv").to_owned()));
    }
    parameters.extend(settings.parameters(side));
    let user = settings.text(Id::User(side)).map(str::to_owned);
    let password = settings.get(Id::Password(side)).map(|setting| setting.value.clone());
    let endpoint = Endpoint { user, password, parameters, ..Endpoint::new(url) };
    Ok((super::entra::with_login(settings, side, endpoint)?, is_file))
}

fn load_options(settings: &Settings, to_file: bool) -> Result<LoadOptions> {
    let keeps_rows = settings.switch(Id::DisableTruncate)?;
    let mode = match settings.choice(Id::Mode, &MODES)?.unwrap_or(Mode::Complete) {
        Mode::Complete if keeps_rows && !to_file => Mode::Append,
        Mode::Incremental if to_file => Mode::Append,
        mode => mode,
    };
    let is_staged = !to_file && matches!(mode, Mode::CompleteAtomic | Mode::Incremental);
    let drops_indexes = settings.switch(Id::DisableIndex)?;
    Ok(LoadOptions {
        mode,
        create_missing: settings.switch(Id::AutoCreate)? || to_file,
        creates_bare_tables: true,
        drift: rowferry_core::Drift::Stop,
        strategy: drops_indexes.then_some(Strategy::Parallel),
        commit_drops: drops_indexes,
        checks_counters: false,
        trusts_triggers: true,
        analyze: settings.switch(Id::Analyze)?,
        staging: match is_staged {
            true => staging(settings, keeps_rows && mode == Mode::Incremental)?,
            false => Staging::default(),
        },
        ..LoadOptions::default()
    })
}

fn staging(settings: &Settings, keep_rows: bool) -> Result<Staging> {
    Ok(match settings.get(Id::StagingTable) {
        Some(table) => Staging { table: Some(table_name(table)?), keep_rows, ..Staging::default() },
        None => Staging {
            table: None,
            keep_rows,
            schema: settings.text(Id::StagingSchema).map(|name| Name::parse(name, Spelling::Folded)),
            stem: settings.text(Id::StagingAlias).map(|stem| Name::parse(stem, Spelling::Folded).text),
        },
    })
}

/// Existing jobs rely on a value being fitted to the user's own column, as an INSERT would fit it.
fn allowances(settings: &Settings) -> Result<Vec<Allowance>> {
    let given = settings.text(Id::Allow).map(|list| allow::parse(list, Spelling::Folded));
    let implied =
        [Loss::Round, Loss::Pad].map(|loss| Allowance { loss, scope: AllowanceScope::ExistingNonKeys });
    Ok(implied.into_iter().chain(given.transpose()?.unwrap_or_default()).collect())
}
