//! A file or a folder as a sink. Each table is a unit of its own, and appears or grows only when it is complete.
//!
//! A single file is locked from when it is inspected. A folder's files are locked only while they are written,
//! so that few are open at once; one that has changed since it was inspected is then refused.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rowferry_core::change::{ApplyOptions, ChangeTraits, ChangeWriter};
use rowferry_core::{
    Batches, Cancel, Endpoint, Entry, Error, Found, LoadPlan, LoadRequest, Lookup, Reject, Result, RunPlan,
    Sink, SinkTraits, Standing, StateChange, StateId, Step, Unit, Writer,
};
use rowferry_local::LocalState;
use rowferry_local::platform::check_writable;

use crate::bytes::{Location, Output, folder_of};
use crate::changes::{self, ChangeFiles};
use crate::folder::Folder;
use crate::format::Format;
use crate::place::Place;
use crate::target::{self, Hold, Target};

type SharedTarget = Arc<Mutex<Box<dyn Target>>>;

pub struct FileSink {
    shared: Arc<Shared>,
    endpoint: Endpoint,
    cancel: Cancel,
    /// The file of the unit in hand.
    current: Option<SharedTarget>,
    /// Only the first writer holds the pipeline's lock.
    is_first: bool,
}

struct Shared {
    place: Place,
    /// By the lookup's position, and by the load's.
    inspected: Mutex<Vec<SharedTarget>>,
    planned: Mutex<Vec<SharedTarget>>,
    state: LocalState,
    /// The folders that this run has made, innermost first.
    made_folders: OnceLock<Vec<PathBuf>>,
}

impl FileSink {
    /// Checks that the place can be written, and changes nothing.
    pub fn open(place: Place, endpoint: &Endpoint, cancel: &Cancel) -> Result<Self> {
        let (mut inspected, mut lasts) = (Vec::new(), true);
        match &place {
            Place::Table(location) => {
                let target = target::open(endpoint, location.clone(), cancel)?;
                Output::new(location.clone(), cancel)?.check_folder()?;
                lasts = target.lasts();
                inspected.push(Arc::new(Mutex::new(target)));
            }
            Place::Folder(Folder(Location::Path(folder))) => {
                let nearest = missing_folders(folder).last().map_or(&**folder, folder_of);
                check_writable(&nearest.join(".")).map_err(|cause| {
                    Error::io(format!("write in the folder {}", nearest.display()), cause)
                })?;
            }
            Place::Folder(_) => {}
        }
        let shared = Shared {
            state: crate::state::of(place.location(), lasts, matches!(place, Place::Folder(_))),
            place,
            inspected: Mutex::new(inspected),
            planned: Mutex::default(),
            made_folders: OnceLock::new(),
        };
        let (endpoint, cancel) = (endpoint.clone(), cancel.clone());
        Ok(Self { shared: Arc::new(shared), endpoint, cancel, current: None, is_first: true })
    }

    fn is_folder(&self) -> bool {
        matches!(self.shared.place, Place::Folder(_))
    }

    fn current(&self) -> &SharedTarget {
        self.current.as_ref().expect("a unit has been prepared")
    }
}

fn missing_folders(path: &Path) -> impl Iterator<Item = &Path> {
    let is_missing = |path: &&Path| {
        !path.as_os_str().is_empty() && path.components().as_path().symlink_metadata().is_err()
    };
    path.ancestors().take_while(is_missing)
}

impl Drop for FileSink {
    fn drop(&mut self) {
        self.close();
    }
}

/// Only a folder that got no file goes away.
impl Drop for Shared {
    fn drop(&mut self) {
        for folder in self.made_folders.get().into_iter().flatten() {
            let _ = fs::remove_dir(folder);
        }
    }
}

impl Sink for FileSink {
    fn traits(&self) -> SinkTraits {
        SinkTraits {
            engine: crate::ENGINE,
            default_case: None,
            name_limit: rowferry_core::design::NameLimit::NONE,
            typed: false,
            has_tables: self.is_folder(),
            is_repeatable: self.shared.state.has_sink(),
            has_schemas: false,
        }
    }

    fn lock_pipeline(&mut self, id: &StateId, waits: bool) -> Result<bool> {
        self.shared.state.lock(id, waits, &self.cancel)
    }

    fn read_state(&mut self, id: &StateId) -> Result<Vec<Entry>> {
        Ok(self.shared.state.read(id)?.into_iter().filter(|entry| !changes::is_own_entry(entry)).collect())
    }

    fn run_sql(&mut self, statements: &[String]) -> Result<()> {
        if statements.is_empty() { Ok(()) } else { Err(Error::usage("a file cannot run SQL")) }
    }

    fn inspect(&mut self, tables: &[Lookup], rehearsal: bool) -> Result<Vec<Found>> {
        let mut targets = self.shared.inspected.lock();
        if let Place::Folder(folder) = &self.shared.place {
            let names: Vec<String> =
                tables.iter().flat_map(|table| &table.name).map(ToString::to_string).collect();
            let format = Format::named(&self.endpoint)?.unwrap_or(&crate::csv::FORMAT);
            let open = |file| Ok(Arc::new(Mutex::new(target::open(&self.endpoint, file, &self.cancel)?)));
            *targets = folder
                .files_for(&names, format.extensions[0])?
                .into_iter()
                .map(open)
                .collect::<Result<_>>()?;
        }
        let hold = match () {
            _ if rehearsal => Hold::Never,
            _ if self.is_folder() => Hold::Briefly,
            _ => Hold::Throughout,
        };
        targets.iter().map(|target| target.lock().inspect(hold)).collect()
    }

    fn plan(&mut self, requests: &[LoadRequest<'_>]) -> Result<RunPlan> {
        let inspected = self.shared.inspected.lock();
        let targets: Vec<_> = requests.iter().map(|request| Arc::clone(&inspected[request.table])).collect();
        let mut plan = RunPlan { has_parallel_units: true, ..RunPlan::default() };
        for (position, (request, target)) in requests.iter().zip(&targets).enumerate() {
            plan.loads.push(target.lock().plan(request).map_err(|error| error.about(position))?);
            if !matches!(request.standing, Standing::Finished { .. }) {
                plan.units.push(Unit { loads: vec![position], ..Unit::default() });
            }
        }
        *self.shared.planned.lock() = targets;
        plan.can_keep_state = self.shared.state.can_keep(plan.units.len() > 1);
        Ok(plan)
    }

    fn create_state(&mut self) -> Result<()> {
        self.shared.state.record(&[])
    }

    fn more_writers(&mut self, most: usize) -> Result<Vec<Box<dyn Writer>>> {
        let writer = |_| {
            let (endpoint, cancel) = (self.endpoint.clone(), self.cancel.clone());
            Box::new(Self {
                shared: Arc::clone(&self.shared),
                endpoint,
                cancel,
                current: None,
                is_first: false,
            }) as _
        };
        Ok((0..most).map(writer).collect())
    }

    /// Its plans have no steps.
    fn run(&mut self, _: &[Step]) -> Result<()> {
        Ok(())
    }

    fn drop_state(&mut self) -> Result<()> {
        self.shared.state.remove()
    }

    fn change_traits(&mut self) -> Result<(ChangeTraits, String)> {
        let location = self.shared.place.location();
        let is_usable = self.shared.state.has_sink() && !target::are_rows_objects(&self.endpoint)?;
        let path = location.canonical().filter(|_| is_usable).ok_or_else(|| {
            Error::usage(format!("changes are written as a folder of parts, which {location} is not to be"))
                .with_hint("name a folder, on a disk or in S3, and leave --object-key out")
        })?;
        Ok((changes::TRAITS, format!("file {}", path.display())))
    }

    fn change_writer(&mut self, options: &ApplyOptions) -> Result<Box<dyn ChangeWriter + '_>> {
        let Shared { place, state, .. } = &*self.shared;
        Ok(Box::new(ChangeFiles::open(place, state, &options.pipeline, (&self.endpoint, &self.cancel))?))
    }
}

impl Writer for FileSink {
    fn prepare(&mut self, unit: &Unit) -> Result<()> {
        if let Place::Folder(Folder(Location::Path(folder))) = &self.shared.place {
            self.shared.made_folders.get_or_init(|| missing_folders(folder).map(Path::to_owned).collect());
            fs::create_dir_all(folder)
                .map_err(|cause| Error::io(format!("create the folder {}", folder.display()), cause))?;
        }
        self.current = Some(Arc::clone(&self.shared.planned.lock()[unit.loads[0]]));
        self.current().lock().start()
    }

    fn write(
        &mut self,
        plan: &LoadPlan,
        batches: Batches<'_>,
        _: Option<&Entry>,
        _: Reject<'_>,
    ) -> Result<u64> {
        self.current().lock().write(plan, batches)
    }

    fn finish(&mut self, _: &Unit, changes: &[StateChange]) -> Result<()> {
        let target = self.current.take().expect("a unit has been prepared");
        let (target, state) = (&mut *target.lock(), &self.shared.state);
        let outcome = match changes {
            [] => target.publish(),
            _ => target.trace().and_then(|trace| match trace {
                Some(trace) => state.record_with(changes, trace, || target.publish()),
                None => target.publish().and_then(|()| state.record(changes)),
            }),
        };
        outcome.inspect_err(|_| target.discard())
    }

    fn record(&mut self, changes: &[StateChange]) -> Result<()> {
        self.shared.state.record(changes)
    }

    fn close(&mut self) {
        let holds_single = self.is_first && !self.is_folder();
        let single = holds_single.then(|| Arc::clone(&self.shared.inspected.lock()[0]));
        self.current.take().into_iter().chain(single).for_each(|target| target.lock().discard());
        if self.is_first {
            self.shared.state.unlock();
        }
    }

    fn reopen(&mut self) -> Result<()> {
        if self.is_first { self.shared.state.lock_again() } else { Ok(()) }
    }
}
