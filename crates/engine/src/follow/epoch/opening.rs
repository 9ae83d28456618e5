//! Finds out where the pipeline stands, and what each of its tables needs.

use rowferry_core::change::Shape;
use rowferry_core::{Cancel, Error, FollowKind, Result, Sink, Source, TableCopy};

use super::{Epoch, capture_name};
use crate::copy::lock;
use crate::ends::{in_sink, in_source};
use crate::follow::changed::Request;
use crate::follow::registering::{self, Novelty};
use crate::follow::setting::Setting;
use crate::follow::state::{Checkpoint, StreamState, TableState};
use crate::follow::{Follower, tables};
use crate::state::{self, Header, Saved};

impl<'e, 'a> Epoch<'e, 'a> {
    /// Locks the pipeline, reads its state, and checks the source. It writes nothing.
    pub(super) fn open(
        follower: &'e Follower<'a>,
        everything: &'e TableCopy,
        mut source: Box<dyn Source>,
        sink: &mut dyn Sink,
        cancel: &'e Cancel,
    ) -> Result<Self> {
        let Follower { pipeline, following, .. } = *follower;
        let header = Header::new(pipeline, source.stream_identity().map_err(in_source)?);
        follower.progress.change_stream(|report| report.pipeline = header.name.clone());
        lock(pipeline, follower.connectors, sink, &header, follower.has_started.get())?;
        let (traits, sink_identity) = sink.change_traits().map_err(in_sink)?;
        let request = Request::read(sink, &header.state_id(pipeline)).map_err(in_sink)?;
        let saved = Saved::new(sink.read_state(&header.state_id(pipeline)).map_err(in_sink)?);
        saved.check(&header, true)?;
        follower.has_run_before.set(!saved.is_empty());
        let stream = match StreamState::read(&saved)? {
            None if follower.has_started.get() => {
                return Err(Error::usage("the pipeline's state is gone from the sink"));
            }
            None => StreamState {
                is_audit: following.kind == FollowKind::Audit,
                is_sync: following.kind == FollowKind::Sync,
                capture: capture_name(&header.name, &sink_identity),
                by_triggers: following.by_triggers,
                selection: String::new(),
                from: None,
                is_settled: false,
                verification: None,
            },
            Some(stream) if stream.kind() != following.kind && traits.shape == Shape::Log => {
                let (began, hint) = if stream.is_sync { ("with", "add") } else { ("without", "leave out") };
                return Err(Error::usage(format!("the capture began {began} a snapshot"))
                    .with_hint(format!("{hint} --snapshot, and it goes on from where it is")));
            }
            Some(stream) if stream.kind() != following.kind => {
                let [kind, other] = [stream.kind(), following.kind].map(FollowKind::name);
                return Err(Error::usage(format!(
                    "the pipeline {} began as {kind}, and cannot go on as {other}",
                    header.name
                ))
                .with_hint(
                    "give this one another name with --name, or forget the state with rowferry reset",
                ));
            }
            Some(stream) if stream.by_triggers != following.by_triggers => {
                let method = if stream.by_triggers { "triggers" } else { "log" };
                return Err(Error::usage(format!(
                    "the pipeline {} began with --capture {method}",
                    header.name
                ))
                .with_hint("go on with that, or start again after rowferry reset"));
            }
            Some(stream) => stream,
        };
        let setting = Setting { pipeline, following, sink: sink.traits(), shape: traits.shape };
        setting.check_options()?;
        let mut capture = stream.open_capture(&mut *source).map_err(in_source)?;
        let view = match following.from.as_ref().filter(|from| stream.from.as_ref() != Some(from)) {
            _ if !following.is_delivery => None,
            Some(from) => Some(capture.locate(from).map_err(in_source)?),
            None => Checkpoint::read(&saved)?.map(|checkpoint| checkpoint.position),
        };
        if let Some(view) = &view {
            source.look_from(view).map_err(in_source)?;
            capture = stream.open_capture(&mut *source).map_err(in_source)?;
        }
        let known = TableState::read_all(&saved)?;
        let (mut tables, left_out) =
            tables::choose(pipeline, everything, &mut *source, &known).map_err(in_source)?;
        let readiness = registering::check(setting, &mut tables, &mut *capture, source.traits().has_schemas)?;
        follower
            .progress
            .change_stream(|report| readiness.notes.iter().for_each(|note| report.note(note.clone())));
        Ok(Self {
            follower,
            setting,
            traits,
            source: source.traits(),
            view,
            header,
            saved,
            stream,
            request,
            capture,
            known,
            tables,
            left_out,
            readiness,
            cancel,
        })
    }

    /// Decides what each table needs.
    pub(super) fn review(&mut self, is_first: bool) -> Result<()> {
        let Self { follower, setting, tables, .. } = self;
        let novelty = match self.stream.selection == state::hash_selection(follower.pipeline) {
            _ if is_first => Novelty::FirstStart,
            _ if follower.following.is_delivery => Novelty::Added,
            true => Novelty::Created { are_logged: self.capture.logs_new_tables() },
            false => Novelty::Added,
        };
        if tables.iter().any(|table| !table.is_known && !table.exists) {
            return Err(Error::new(
                rowferry_core::ErrorKind::Conflict,
                "a table was dropped while it was being looked at",
            ));
        }
        registering::admit(*setting, tables, &self.readiness.definitions, novelty)?;
        let mut to_replace = follower.to_replace.borrow().clone();
        let recopies = !follower.has_started.get() && !follower.following.is_delivery;
        for pattern in follower.following.recopy.iter().filter(|_| recopies) {
            let count = to_replace.len();
            to_replace.extend(
                tables.iter().filter(|table| table.is_named_by(pattern)).map(|table| table.state.table()),
            );
            if to_replace.len() == count {
                return Err(Error::usage(format!(
                    "--recopy names {pattern}, which the pipeline does not follow"
                )));
            }
        }
        registering::review(*setting, tables, &to_replace, &self.saved)?;
        registering::review_columns(*setting, tables, &self.readiness.definitions)
    }
}
