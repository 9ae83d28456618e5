//! The options of the pipelines that follow changes.

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::time::Duration;

use clap::Args;
use rowferry_core::{Error, FollowKind, Following, JournalNames, Name, OnConflict, Result, TableName};

use crate::cli::{names, values};

pub const HEADING: &str = "Following changes";

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = HEADING)]
pub struct FollowArguments {
    /// Stop, with 0, once all that the source had committed before the start is applied
    #[arg(long)]
    until_idle: bool,

    /// How changes are got from the source. By default from its log
    #[arg(long, value_name = "METHOD", ignore_case = true, value_parser = values::capture_is_by_triggers())]
    capture: Option<bool>,

    /// Where to start, in place of the present or a trail's start: an LSN, a GTID set or a binlog's FILE:OFFSET; in a
    /// trail, a position, a time or the word oldest. Not with a snapshot
    #[arg(long, value_name = "POSITION", value_parser = values::text)]
    from: Option<String>,

    /// The least number of changes in a sink transaction, unless the source is idle; 1 keeps the source's
    /// transactions. By default 1000, and more under a backlog
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = values::count)]
    group_ops: Option<NonZeroUsize>,

    /// How long changes wait for a commit. By default 60 for files, and otherwise 0
    #[arg(long, value_name = "SECONDS", allow_negative_numbers = true, value_parser = values::seconds)]
    flush_interval: Option<Duration>,

    /// What happens when a change's row is already there, or is missing. By default the source wins
    #[arg(long, value_name = "WINNER", ignore_case = true, value_parser = values::on_conflict())]
    on_conflict: Option<OnConflict>,

    /// Drop a table or a column at the sink when the source drops it, instead of keeping it
    #[arg(long)]
    follow_drops: bool,

    /// Go on without the foreign keys' actions that a binlog omits, where they cannot be made up for
    #[arg(long)]
    ignore_cascades: bool,

    /// Follow tables whose TRUNCATE the triggers would miss; run --recopy after each one
    #[arg(long)]
    ignore_truncation: bool,

    /// A source table to copy afresh, in place of all its sink table's rows; * and ? are wildcards
    #[arg(long, value_name = "TABLE", value_parser = names::table)]
    recopy: Vec<TableName>,

    /// A column that is new to a pipeline with masks, and needs none; * and ? are wildcards
    #[arg(long, value_name = "COLUMN", value_parser = names::name)]
    unmasked: Vec<Name>,

    /// Give one of a journal's own columns another name: _seq, _op, _committed_at, _tx, _position or _before
    #[arg(long, value_name = "OLD=NEW", value_parser = names::renaming)]
    journal_column: Vec<(Name, Name)>,

    /// Serve Prometheus metrics at this address, such as 127.0.0.1:9464
    #[arg(long, value_name = "ADDRESS")]
    metrics: Option<SocketAddr>,
}

impl FollowArguments {
    /// `None` for a copy, which takes none of these options.
    pub fn following(&self, kind: Option<FollowKind>) -> Result<Option<Following>> {
        let Some(kind) = kind else {
            return match *self == Self::default() {
                true => Ok(None),
                false => Err(Error::usage("an option for following changes is given to a copy")
                    .with_hint("use sync, replicate or audit, or leave the option out")),
            };
        };
        let mut journal = JournalNames::default();
        for (old, new) in &self.journal_column {
            let position =
                JournalNames::USUAL.iter().position(|usual| old.matches(usual)).ok_or_else(|| {
                    Error::usage(format!("a journal has no column {old} of its own"))
                        .with_hint(format!("it has {}", JournalNames::USUAL.join(", ")))
                })?;
            journal.0[position] = new.text.clone();
        }
        Ok(Some(Following {
            kind,
            is_delivery: false,
            by_triggers: self.capture.unwrap_or_default(),
            from: self.from.clone(),
            until_idle: self.until_idle,
            group_ops: self.group_ops,
            flush_interval: self.flush_interval,
            on_conflict: self.on_conflict.unwrap_or_default(),
            follows_drops: self.follow_drops,
            ignores_cascades: self.ignore_cascades,
            ignores_truncation: self.ignore_truncation,
            recopy: self.recopy.clone(),
            unmasked: self.unmasked.clone(),
            holds_acting_keys: false,
            journal,
            metrics: self.metrics,
        }))
    }

    /// For a command that is given a pipeline's arguments without its type.
    pub fn implied_kind(&self) -> Option<FollowKind> {
        (*self != Self::default()).then_some(FollowKind::Sync)
    }
}
