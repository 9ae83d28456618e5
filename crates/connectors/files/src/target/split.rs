//! A table as a folder of parts: `orders.csv/part-00001.csv` and so on.
//!
//! All the new parts are complete before the first is put in place. That still takes a step for each, so meanwhile
//! the folder holds a note that keeps readers off. If the run is killed, the note tells the next one which parts
//! are whole: those below the number in it or, if it has no number, none.

use std::collections::HashSet;
use std::fs;

use rowferry_core::{
    Batches, Cancel, Endpoint, Error, Found, LoadPlan, LoadRequest, Mode, Result, SinkTable, Standing,
};

use super::staging::{Feed, Limit, Staging};
use super::{Encoder, Hold, Target, check_request};
use crate::bytes::{Child, Location, Sort, Trace, WORK_SUFFIX, WorkFile, remove_all, written_meanwhile};
use crate::parts::{INCOMPLETE, ending, is_aside, is_part, number_of};

pub struct Split {
    folder: Location,
    /// What follows a part's number, such as `.csv.gz`.
    ending: String,
    most_bytes: Option<u64>,
    encoder: Encoder,
    old: Old,
    appends: bool,
    staging: Staging,
    lock: Option<WorkFile>,
    has_made_folder: bool,
    cancel: Cancel,
}

/// What the folder held when it was inspected.
#[derive(Default, PartialEq)]
struct Old {
    /// Its files, and any folders.
    kept: Vec<Child>,
    /// The parts that a killed run had begun to add.
    abandoned: Vec<Child>,
    /// Whether a killed run had begun to replace the parts.
    is_mixed: bool,
}

impl Old {
    fn read(folder: &Location, cancel: &Cancel) -> Result<Self> {
        let children = folder.children_if_any()?;
        let note = children.iter().find(|child| child.name == INCOMPLETE);
        let note = note.map(|note| note.location.note(cancel)).transpose()?;
        let first_added: Option<u64> = note.as_ref().and_then(|note| note.trim().parse().ok());
        let shown = children.into_iter().filter(|child| !is_aside(&child.name));
        let (abandoned, kept) =
            shown.partition(|child| first_added.is_some() && number_of(child) >= first_added);
        Ok(Self { kept, abandoned, is_mixed: note.is_some() && first_added.is_none() })
    }
}

impl Split {
    pub fn new(
        endpoint: &Endpoint,
        folder: Location,
        most_bytes: Option<u64>,
        cancel: &Cancel,
    ) -> Result<Self> {
        let old = Old::read(&folder, cancel)?;
        let ending = ending(endpoint, &folder, &old.kept)?;
        Ok(Self {
            encoder: Encoder::new(endpoint, &folder.join(&format!("part{ending}")))?,
            folder,
            ending,
            most_bytes,
            old,
            appends: false,
            staging: Staging::default(),
            lock: None,
            has_made_folder: false,
            cancel: cancel.clone(),
        })
    }

    fn first_number(&self) -> u64 {
        let kept = self.old.kept.iter().filter(|_| self.appends);
        kept.filter_map(number_of).max().unwrap_or(0).saturating_add(1)
    }

    fn check_unchanged(&self) -> Result<()> {
        if Old::read(&self.folder, &self.cancel)? == self.old {
            Ok(())
        } else {
            Err(written_meanwhile(&self.folder))
        }
    }
}

impl Target for Split {
    fn inspect(&mut self, _: Hold) -> Result<Found> {
        let table = (!self.old.kept.is_empty() || self.old.is_mixed).then(|| SinkTable {
            label: self.folder.to_string(),
            identity: self.folder.folder_identity(),
            has_rows: true,
            ..SinkTable::default()
        });
        Ok(Found { table, is_unpublished: self.old.is_mixed, ..self.encoder.found() })
    }

    fn plan(&mut self, request: &LoadRequest<'_>) -> Result<LoadPlan> {
        let label = self.folder.to_string();
        check_request(request, &label)?;
        self.appends = request.mode == Mode::Append;
        let is_foreign = |child: &&Child| child.sort != Sort::File || !is_part(&child.name);
        if self.appends && self.old.is_mixed {
            return Err(Error::data(format!("a run was killed while it replaced the parts of {label}"))
                .with_hint("replace them again, with --mode complete"));
        }
        if let Some(foreign) = self.old.kept.iter().find(is_foreign).filter(|_| !self.appends) {
            return Err(Error::usage(format!(
                "{label} holds {}, which is not a part to be replaced",
                foreign.name
            ))
            .with_hint("move it away or, if the folder holds tables, end its name with /"));
        }
        let creates = match request.standing {
            Standing::Finished { created } => created,
            _ => self.old.kept.is_empty(),
        };
        Ok(LoadPlan {
            creates,
            starts_empty: !self.appends,
            ..self.encoder.table.plan(request, label, None)?
        })
    }

    fn start(&mut self) -> Result<()> {
        let Location::Path(path) = &self.folder else { return Ok(()) };
        let failed = |cause| Error::io(format!("write in the folder {}", path.display()), cause);
        let beside = self.folder.canonical().unwrap_or_else(|| path.clone());
        self.lock = Some(WorkFile::acquire(&beside, &self.cancel).map_err(failed)?);
        self.check_unchanged()?;
        if !path.exists() {
            fs::create_dir(path).map_err(failed)?;
            self.has_made_folder = true;
        }
        let left_behind =
            self.folder.children()?.into_iter().filter(|child| child.name.ends_with(WORK_SUFFIX));
        remove_all(&left_behind.map(|child| child.location).collect::<Vec<_>>())
    }

    fn write(&mut self, plan: &LoadPlan, batches: Batches<'_>) -> Result<u64> {
        let (mut feed, mut row_count) = (Feed::new(batches), 0);
        let limit = Limit { bytes: self.most_bytes, rows: None };
        for number in self.first_number().. {
            let part = self.folder.join(&format!("part-{number:05}{}", self.ending));
            row_count +=
                self.staging.add(part, (&mut *self.encoder.table, plan), (&mut feed, limit), &self.cancel)?;
            if !feed.has_rows()? {
                break;
            }
        }
        Ok(row_count)
    }

    fn trace(&self) -> Result<Option<Trace>> {
        let last = self.staging.last_trace.clone().map(Box::new);
        Ok(last.map(|last| Trace::Parts { last, unless: INCOMPLETE.to_owned() }))
    }

    fn publish(&mut self) -> Result<()> {
        self.check_unchanged()?;
        let new: HashSet<&str> = self.staging.locations().filter_map(Location::name).collect();
        let old = self.old.kept.iter().filter(|_| !self.appends).chain(&self.old.abandoned);
        let stale: Vec<Location> =
            old.filter(|child| !new.contains(&*child.name)).map(|child| child.location.clone()).collect();
        let keeps_all = self.appends || self.old.kept.is_empty() && !self.old.is_mixed;
        let note = self.folder.join(INCOMPLETE);
        note.write_note(
            &if keeps_all { self.first_number().to_string() } else { String::new() },
            &self.cancel,
        )?;
        std::mem::take(&mut self.staging).publish()?;
        remove_all(&stale)?;
        // Whether it took effect must not be in doubt when the rows are sent again.
        remove_all(&[note]).map_err(|error| {
            if error.is_transient() { error.with_kind(rowferry_core::ErrorKind::Server) } else { error }
        })?;
        if let Location::Path(path) = &self.folder {
            crate::bytes::sync_folder(path);
        }
        (self.has_made_folder, self.lock) = (false, None);
        Ok(())
    }

    fn discard(&mut self) {
        self.staging = Staging::default();
        if let (Location::Path(path), true) = (&self.folder, std::mem::take(&mut self.has_made_folder)) {
            let _ = fs::remove_dir(path);
        }
        self.lock = None;
    }
}
