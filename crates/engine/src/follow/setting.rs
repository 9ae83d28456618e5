//! A stream's policy: what its kind and its sink's shape mean for every table.

use rowferry_core::change::Shape;
use rowferry_core::{Error, FollowKind, Following, Mode, OnConflict, Pipeline, Result, SinkTraits};

use super::state::Standing;
use super::tables::Table;

/// What decides how any table's changes are put to the sink.
#[derive(Clone, Copy)]
pub(super) struct Setting<'a> {
    pub pipeline: &'a Pipeline,
    pub following: &'a Following,
    pub sink: SinkTraits,
    pub shape: Shape,
}

impl Setting<'_> {
    /// Refuses the options that speak of the sink's rows, where changes are only recorded.
    pub fn check_options(&self) -> Result<()> {
        let Self { pipeline, following, .. } = self;
        if self.changes_rows() {
            return Ok(());
        }
        if !pipeline.before_sql.is_empty() || !pipeline.after_sql.is_empty() {
            return Err(Error::usage("SQL to run before or after needs sink tables that are kept in step"));
        }
        let refusal = |option: &str| {
            Error::usage(format!(
                "{option} cannot be honoured: this sink records changes, and is only added to"
            ))
        };
        if following.on_conflict != OnConflict::default() {
            return Err(refusal("--on-conflict"));
        }
        if following.follows_drops {
            return Err(refusal("--follow-drops"));
        }
        let truncates = self.takes_events() && !self.keeps_log();
        let is_honoured =
            |mode| matches!(mode, Mode::Fresh | Mode::Append) || truncates && mode == Mode::Complete;
        let mut modes =
            pipeline.tables.include.iter().filter_map(|entry| entry.mode).chain([pipeline.load.mode]);
        modes.find(|&mode| !is_honoured(mode)).map_or(Ok(()), |mode| {
            let more = if truncates { ", or complete, which sends a truncation first" } else { "" };
            Err(refusal(&format!("--mode {}", mode.name()))
                .with_hint(format!("give it no mode, or append{more}")))
        })
    }

    /// Whether the table's sink table is about to get its first snapshot, in this mode.
    pub fn first_fills(&self, tables: &[Table<'_>], table: &Table<'_>, mode: Mode) -> bool {
        let mut shards = tables.iter().filter(|other| other.target == table.target);
        self.following.kind == FollowKind::Sync
            && table.state.standing == Standing::ToSend
            && table.mode(self.pipeline) == mode
            && (!table.is_shard || shards.all(|shard| shard.state.standing == Standing::ToSend))
    }

    /// Whether changes are applied to rows, rather than recorded.
    pub fn changes_rows(&self) -> bool {
        self.shape == Shape::Tables && self.following.kind != FollowKind::Audit
    }

    pub fn writes_journal(&self) -> bool {
        !self.changes_rows() && !self.takes_events()
    }

    /// Whether a truncation empties a whole sink table, so that its shards must all be copied afresh.
    pub fn merges_shards(&self) -> bool {
        matches!(self.shape, Shape::Tables | Shape::Events) && self.following.kind != FollowKind::Audit
    }

    pub fn takes_events(&self) -> bool {
        matches!(self.shape, Shape::Events | Shape::SparseEvents | Shape::Log)
    }

    pub fn keeps_log(&self) -> bool {
        self.shape == Shape::Log
    }

    pub fn takes_cascades(&self) -> bool {
        self.changes_rows() || self.keeps_log()
    }

    pub fn needs_whole_rows(&self) -> bool {
        self.shape != Shape::SparseEvents && !self.changes_rows() && !self.keeps_log()
    }
}
