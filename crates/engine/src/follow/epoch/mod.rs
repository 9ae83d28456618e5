//! One epoch: from the state at the sink to the next thing that it calls for, be that a copy or the stream.

mod copying;
mod delivering;
mod holding;
mod opening;

use rowferry_core::change::{Capture, ChangeTraits, Followed, Readiness};
use rowferry_core::{Cancel, Result, Source, SourceTraits, TableCopy, short_hash};

use super::changed::Request;
use super::setting::Setting;
use super::state::{Checkpoint, Standing, StreamState, TableState};
use super::tables::Table;
use super::{Follower, Next};
use crate::copy::open;
use crate::mapping::destination;
use crate::state::{Header, Saved};
use crate::{LeftOut, Phase};

/// What tells the pipeline from all others at its source.
pub(super) fn capture_name(pipeline: &str, sink_identity: &str) -> String {
    format!("rowferry_{}", short_hash([pipeline, sink_identity]))
}

struct Epoch<'e, 'a> {
    follower: &'e Follower<'a>,
    setting: Setting<'e>,
    traits: ChangeTraits,
    source: SourceTraits,
    /// For a delivery, the position from which its source is looked at.
    view: Option<String>,
    header: Header,
    saved: Saved,
    stream: StreamState,
    request: Request,
    capture: Box<dyn Capture>,
    /// As the state had them.
    known: Vec<TableState>,
    tables: Vec<Table<'e>>,
    left_out: Vec<LeftOut>,
    readiness: Readiness,
    cancel: &'e Cancel,
}

impl Follower<'_> {
    pub(super) fn epoch(&self, cancel: &Cancel) -> Result<Next> {
        let (source, mut sink) = open(self.pipeline, self.connectors, cancel)?;
        let everything = TableCopy::default();
        let mut epoch = Epoch::open(self, &everything, source, &mut *sink, cancel)?;
        let stored = Checkpoint::read(&epoch.saved)?;
        epoch.review(stored.is_none())?;
        if stored.is_none() || self.pipeline.rehearsal.is_some() {
            epoch.rehearse()?;
        }
        if self.pipeline.rehearsal.is_some() {
            self.progress.change_stream(|report| report.source_statements = epoch.readiness.statements);
            return Ok(Next::End);
        }
        let checkpoint = epoch.register(stored, &mut *sink)?;
        if self.progress.phase() == Phase::Planning {
            self.progress.enter(Phase::Preparing);
        }
        let is_copied = |table: &Table<'_>| match table.state.standing {
            Standing::ToCreate => epoch.setting.changes_rows(),
            standing => standing == Standing::ToCopy,
        };
        if epoch.tables.iter().any(is_copied) || epoch.saved.has_progress() && self.is_past_snapshots.get() {
            drop(sink);
            return epoch.copy(&checkpoint.position).map(|()| Next::Epoch);
        }
        epoch.deliver(checkpoint, &mut *sink)
    }
}

impl Epoch<'_, '_> {
    /// The source on a new connection.
    fn source(&self, cancel: &Cancel) -> Result<Box<dyn Source>> {
        let Follower { pipeline, connectors, .. } = *self.follower;
        let mut source = connectors.source(&pipeline.source, cancel)?;
        source.aim_at(destination(pipeline, self.setting.sink));
        self.view.iter().try_for_each(|view| source.look_from(view))?;
        Ok(source)
    }

    fn followed(&self, is_wanted: impl Fn(&Table<'_>) -> bool) -> Vec<Followed> {
        let tables = self.tables.iter().filter(|table| table.is_followed() && is_wanted(table));
        tables.map(|table| table.followed(self.setting.needs_whole_rows())).collect()
    }
}
