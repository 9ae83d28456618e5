//! One copy from start to end: attempts until one succeeds, and undoing what the last one left if none does.
//!
//! A retry is a resumed run with new connections and a new snapshot. What is finished stays, so no row is
//! doubled: either it committed together with the entry that says so, or it was rolled back with it.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use rowferry_core::{
    Batches, Cancel, Endpoint, Entry, Error, ErrorKind, LoadPlan, Lookup, Pipeline, Reader, Rehearsal,
    Result, RunPlan, Sink, Source, Standing, StateChange, StateId, Step, StepKind, TableCopy, TableName,
    Unit, Writer,
};

use crate::compare::{Comparing, Connections, Verdict};
use crate::masking::{self, Masks};
use crate::planning::{Load, Planning};
use crate::rejects::RejectsFile;
use crate::schedule::{Outcomes, Schedule};
use crate::slicing::{self, Work};
use crate::state::{self, Done, Header, Saved};
use crate::transfer::Transferred;
use crate::{Comparison, Failed, Phase, Progress, Report, TableReport, assumed, selection, watermark};

/// With this many tables, round trips and commits cost more than rows, and more connections hide them.
const MANY_TABLES: usize = 16;

/// Turns endpoints into connectors.
pub trait Connectors: Sync {
    fn source(&self, endpoint: &Endpoint, cancel: &Cancel) -> Result<Box<dyn Source>>;
    fn sink(&self, endpoint: &Endpoint, cancel: &Cancel) -> Result<Box<dyn Sink>>;
}

/// Runs the pipeline. After an error each sink table is complete or as it was, or the error says why not.
pub fn copy(
    pipeline: &Pipeline,
    connectors: &dyn Connectors,
    progress: &Progress,
    cancel: &Cancel,
) -> Result<Report> {
    let started_at = Instant::now();
    progress.enter(Phase::Planning);
    let rejects = &RejectsFile::new(pipeline)?;
    let mut run = Run {
        rejects,
        pipeline,
        connectors,
        progress,
        report: Report { description: pipeline.description.clone(), ..Report::default() },
        finished: HashMap::new(),
        unfinished: HashMap::new(),
        writing: None,
        owns_state: false,
        may_repeat: true,
    };
    let mut first_fault_at = None;
    let outcome = loop {
        let (attempt, _linked) = cancel.child();
        let error = match run.attempt(&attempt).inspect_err(|_| attempt.wait_for_hooks()) {
            Err(_) if cancel.is_cancelled() => break Err(Error::cancelled()),
            Err(error) if error.is_transient() && run.writing.is_some() && run.may_repeat => error,
            outcome => break outcome,
        };
        let (retry, since) = (pipeline.retry, *first_fault_at.get_or_insert_with(Instant::now));
        if run.report.retries == retry.count || since.elapsed() + retry.pause > retry.within {
            break Err(error);
        }
        run.report.retries += 1;
        tracing::warn!("{}; retry {} of {} follows", error.message(), run.report.retries, retry.count);
        if let Err(cancelled) = cancel.sleep(retry.pause) {
            break Err(cancelled);
        }
    };
    if outcome.is_err() || !run.unfinished.is_empty() {
        let undone = run.undo().map_err(|cause| {
            format!(
                "the sink could not be put back ({}); it may hold some of the new rows, and the next run on these \
                 tables restores any index or constraint that is missing",
                cause.message()
            )
        });
        match (outcome, undone) {
            (Err(error), Ok(())) => return Err(error),
            (Err(error), Err(note)) => return Err(error.with_hint(note)),
            (Ok(()), undone) => run.report.notes.extend(undone.err()),
        }
    }
    let rows = run.report.tables.iter().map(|table| table.rows).sum();
    (run.report.rejected_rows, run.report.rejects_file) = rejects.summary();
    run.report.differs = pipeline.rehearsal == Some(Rehearsal::Compare)
        && !run.report.compared.iter().all(Comparison::is_equal);
    Ok(Report { rows, seconds: started_at.elapsed().as_secs_f64(), ..run.report })
}

/// Opens both ends side by side.
pub(crate) fn open(
    pipeline: &Pipeline,
    connectors: &dyn Connectors,
    cancel: &Cancel,
) -> Result<(Box<dyn Source>, Box<dyn Sink>)> {
    crate::assumed::check(pipeline)?;
    std::thread::scope(|scope| {
        let sink = scope.spawn(|| connectors.sink(&pipeline.sink, cancel));
        let source = connectors.source(&pipeline.source, cancel).inspect_err(|_| cancel.cancel());
        let sink = sink.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        Ok((source.map_err(|error| error.context("source"))?, sink.map_err(|error| error.context("sink"))?))
    })
}

/// What lasts from one attempt to the next.
struct Run<'a> {
    pipeline: &'a Pipeline,
    connectors: &'a dyn Connectors,
    progress: &'a Progress,
    rejects: &'a RejectsFile,
    report: Report,
    finished: HashMap<String, Done>,
    /// The undo of each unit that was started and has not finished, by its first table's key.
    unfinished: HashMap<String, Unfinished>,
    /// Present once an attempt has begun to write.
    writing: Option<Writing>,
    /// Whether all that the state says was done by this run, or was taken over by it.
    owns_state: bool,
    /// False once another attempt could do something twice.
    may_repeat: bool,
}

struct Unfinished {
    name: Option<TableName>,
    undo: Vec<Step>,
}

struct Writing {
    /// Closed between attempts.
    sink: Box<dyn Sink>,
    state_id: StateId,
    keeps_state: bool,
}

impl Run<'_> {
    fn attempt(&mut self, cancel: &Cancel) -> Result<()> {
        let (pipeline, is_retry) = (self.pipeline, self.writing.is_some());
        let in_sink = |error: Error| error.context("sink");
        let (mut source, mut sink) = open(pipeline, self.connectors, cancel)?;
        let header = Header::new(pipeline, source.identity().map_err(|error| error.context("source"))?);
        let state_id = header.state_id(pipeline);
        if pipeline.rehearsal.is_none() && !sink.lock_pipeline(&state_id, true).map_err(in_sink)? {
            // The holder may be this run's last connection, whose end the server has yet to notice.
            return Err(Error::usage("another run of this pipeline is writing to the sink")
                .with_kind(if is_retry { ErrorKind::Connection } else { ErrorKind::Usage })
                .with_hint("run the command again when it has ended"));
        }
        let mut masks = Masks::read(&mut *sink, &state_id).map_err(in_sink)?;
        let saved = Saved::new(sink.read_state(&state_id).map_err(in_sink)?);
        let resumes = pipeline.resume || self.owns_state;
        saved.check(&header, resumes)?;

        let everything = TableCopy::default();
        let (chosen, left_out) = selection::choose(pipeline, &everything, &mut *source)
            .map_err(|error| error.context("source"))?;
        let cores = std::thread::available_parallelism().map_or(2, usize::from).clamp(2, 8);
        let most_writers = pipeline.jobs.map_or(cores, usize::from);
        let most_connections =
            pipeline.jobs.map_or(if chosen.len() < MANY_TABLES { cores } else { cores.max(4) }, usize::from);
        let mut planning = Planning {
            pipeline,
            saved: &saved,
            resumes,
            finished: &self.finished,
            most_writers,
            failed: Vec::new(),
        };
        let loads = planning.describe(chosen, &mut *source, sink.traits())?;
        if pipeline.rehearsal.is_none() && !is_retry && !(resumes && saved.has_progress()) {
            sink.run_sql(&pipeline.before_sql).map_err(|error| error.context("the SQL to run before"))?;
        }
        let mut loads = planning.inspect(loads, &mut *source, &mut *sink)?;
        let routines = crate::design::read(pipeline, &mut loads, &mut *source, sink.traits())?;
        for load in &mut loads {
            load.verdict = Verdict::initial(pipeline, load)?;
        }
        let mut plan = planning.plan(&mut loads, &mut *sink)?;
        assumed::check_use(pipeline, &loads, &plan)?;
        masks.plan(pipeline, &loads, &plan, &saved)?;
        let mut source = Connections::new(source);
        if loads.iter().any(|load| matches!(load.verdict, Verdict::Pending)) {
            let (connectors, progress) = (self.connectors, self.progress);
            let comparing = Comparing {
                pipeline,
                connectors,
                sink: sink.traits(),
                most_readers: most_connections,
                progress,
                cancel,
            };
            self.report.add_comparisons(comparing.run(&mut source, &mut loads, &plan.loads)?);
            loads.retain(|load| {
                pipeline.rehearsal != Some(Rehearsal::Compare) && !matches!(load.verdict, Verdict::Equal)
            });
            plan = planning.plan(&mut loads, &mut *sink)?;
        }
        crate::design::leave_out_computed(&mut loads, &plan);
        self.report.add_omissions(&loads, &plan, routines);
        (self.report.failed, self.report.left_out) = (planning.failed, left_out);
        self.report.describe(pipeline, &header.name, &loads, &plan);
        for load in &loads {
            if let Standing::Finished { created } = load.standing {
                self.finished.insert(load.key.clone(), Done { rows: load.earlier_rows, created });
                self.unfinished.remove(&load.key);
            }
        }
        if matches!(pipeline.rehearsal, Some(Rehearsal::Plan | Rehearsal::Compare)) {
            let tables = loads.iter().zip(&plan.loads);
            let work: Vec<Work> =
                tables.map(|(load, plan)| Work::without_slices(pipeline, load, plan)).collect();
            let planned = |unit: &Unit| unit.loads.iter().map(|_| Transferred::default()).collect();
            return self.take_in(
                plan.units.iter().map(planned).map(Ok).enumerate().collect(),
                &loads,
                &plan,
                &work,
            );
        }

        let finished = loads.iter().zip(&plan.loads).filter(|(load, _)| load.is_finished());
        let rejects = self.rejects;
        if !is_retry {
            self.report.count_earlier_rejects(&loads, &saved)?;
        }
        rejects.start_attempt(finished.map(|(_, plan)| plan.label.clone()))?;
        self.may_repeat &= source.source.traits().is_repeatable
            && sink.traits().is_repeatable
            && plan.loads.iter().all(|load| load.is_repeatable);
        let (readers, work) = self.cut_up(source, &loads, &plan, &saved, most_connections)?;
        let (progress, keeps_state) = (self.progress, self.keeps_state(&loads, &plan, &saved));
        let schedule = Schedule {
            pipeline,
            loads: &loads,
            plan: &plan,
            work: &work,
            keeps_state,
            rejects,
            masks: &masks,
            progress,
            cancel,
        };
        if pipeline.rehearsal.is_some() {
            return self.take_in(schedule.run(readers, vec![&mut Discard]), &loads, &plan, &work);
        }
        // The sink stays with the run, which may need it to undo.
        let mut writing = Writing { sink, state_id, keeps_state };
        let outcome =
            self.write(&schedule, readers, &mut *writing.sink, &header, (&saved, resumes), most_connections);
        writing.sink.close();
        self.writing = Some(writing);
        outcome
    }

    /// A small copy that is one transaction has no use for state. A large one takes long enough after its commit
    /// to be killed there.
    fn keeps_state(&self, loads: &[Load<'_>], plan: &RunPlan, saved: &Saved) -> bool {
        let has_steps = plan.units.len() > 1
            || self.pipeline.resume
            || !self.report.failed.is_empty()
            || loads.iter().any(|load| load.is_large(self.pipeline))
            || !plan.after.is_empty()
            || plan.loads.iter().any(|load| load.writers_commit);
        self.pipeline.rehearsal.is_none()
            && plan.can_keep_state
            && (has_steps || !saved.is_empty() || adds_lasting_state(self.pipeline, loads))
    }

    /// Opens further readers where they pay, and cuts the tables up for them.
    fn cut_up(
        &self,
        mut source: Connections,
        loads: &[Load<'_>],
        plan: &RunPlan,
        saved: &Saved,
        most: usize,
    ) -> Result<Cuts> {
        let tables = || loads.iter().zip(&plan.loads);
        let to_do = || tables().filter(|(load, _)| !load.is_finished());
        let has_slices = to_do().any(|(load, plan)| slicing::is_worth_slicing(self.pipeline, load, plan));
        let wanted = if has_slices { most } else { most.min(parallel_units(self.pipeline, plan)) };
        let relations: Vec<_> =
            to_do().flat_map(|(load, _)| &load.parts).map(|part| &part.relation).collect();
        let readers = source.open_readers(&relations, wanted).map_err(|error| error.context("source"))?;
        let work =
            tables().map(|table| slicing::cut(self.pipeline, table, saved, readers, &mut *source.source));
        let work = work.collect::<Result<_>>()?;
        self.progress.expect(
            to_do().filter_map(|(load, _)| load.estimated_rows()).reduce(u64::saturating_add),
            to_do().count(),
        );
        Ok((source.into_readers(), work))
    }

    fn write(
        &mut self,
        schedule: &Schedule<'_>,
        readers: Vec<Box<dyn Reader>>,
        sink: &mut dyn Sink,
        header: &Header,
        (saved, resumes): (&Saved, bool),
        most: usize,
    ) -> Result<()> {
        let (Schedule { pipeline, loads, plan, work, keeps_state, .. }, in_sink) =
            (*schedule, |error: Error| error.context("sink"));
        self.progress.enter(Phase::Preparing);
        plan.loads.iter().flat_map(|load| &load.notes).for_each(|note| tracing::info!("{note}"));
        if keeps_state {
            let to_do: HashSet<&str> =
                loads.iter().filter(|load| !load.is_finished()).map(|load| &*load.key).collect();
            let mut changes = [vec![header.put()], saved.forget_unused(resumes, &to_do)].concat();
            changes.extend(watermark::forget_stale(loads));
            sink.create_state().and_then(|()| sink.record(&changes)).map_err(in_sink)?;
        }
        self.owns_state = true;
        schedule.masks.save(sink).map_err(in_sink)?;
        sink.run(&plan.before).map_err(in_sink)?;
        let wanted =
            plan.loads.iter().map(|load| load.writers).fold(parallel_units(pipeline, plan), usize::max);
        let mut more_writers = sink.more_writers(wanted.clamp(1, most) - 1).map_err(in_sink)?;
        let mut writers: Vec<&mut dyn Writer> = vec![sink];
        writers.extend(more_writers.iter_mut().map(|writer| &mut **writer as &mut dyn Writer));
        let outcomes = schedule.run(readers, writers);
        drop(more_writers);
        // With no state to tell, such a failure may be a commit that took effect.
        let may_have_committed = |(_, outcome): &(usize, Result<_>)| {
            outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Server)
        };
        self.may_repeat &= keeps_state || !outcomes.iter().any(may_have_committed);
        self.take_in(outcomes, loads, plan, work)?;
        if self.report.failed.is_empty() {
            self.progress.enter(Phase::Finishing);
            // Cancelling during a table's last, optional steps leaves it complete, and so may the run be.
            if schedule.cancel.is_cancelled()
                && plan.after.is_empty()
                && pipeline.after_sql.is_empty()
                && keeps_state
            {
                sink.close();
                sink.reopen()?;
            }
            schedule.masks.marks.settle(sink).map_err(in_sink)?;
            sink.run(&plan.after).map_err(in_sink)?;
            self.may_repeat &= pipeline.after_sql.is_empty();
            sink.run_sql(&pipeline.after_sql).map_err(|error| error.context("the SQL to run after"))?;
            if keeps_state {
                if saved.has_lasting() || adds_lasting_state(pipeline, loads) {
                    sink.record(&[state::forget_progress(None)])
                } else {
                    sink.drop_state()
                }
                .map_err(in_sink)?;
            }
        } else if !plan.after.is_empty() || !pipeline.after_sql.is_empty() {
            self.report.notes.push(
                "foreign keys and the SQL to run after wait until --resume has copied the failed tables"
                    .to_owned(),
            );
        }
        Ok(())
    }

    /// Puts the units' outcomes into the report, and returns the failure that ends the attempt, if any.
    fn take_in(
        &mut self,
        mut outcomes: Outcomes,
        loads: &[Load<'_>],
        plan: &RunPlan,
        work: &[Work],
    ) -> Result<()> {
        let mut fatal = (outcomes.len() < plan.units.len()).then(Error::cancelled);
        outcomes.sort_by_key(|(position, _)| *position);
        for (position, outcome) in outcomes {
            let unit = &plan.units[position];
            let first = &loads[unit.loads[0]];
            match outcome {
                Ok(transferred) => {
                    for (&position, transferred) in unit.loads.iter().zip(transferred) {
                        let (load, plan) = (&loads[position], &plan.loads[position]);
                        let table = TableReport::new(load, plan, &work[position], transferred)
                            .with_steps(unit, position);
                        self.finished.insert(
                            load.key.clone(),
                            Done { rows: table.rows + table.earlier_rows, created: table.created },
                        );
                        self.unfinished.remove(&load.key);
                        self.report.tables.push(table);
                    }
                }
                Err(error) => {
                    let unfinished = Unfinished { name: first.name.clone(), undo: unit.undo.clone() };
                    self.unfinished.insert(first.key.clone(), unfinished);
                    if self.pipeline.on_error == rowferry_core::OnError::NextTable
                        && Failed::can_record(&error)
                    {
                        self.report.failed.extend(
                            unit.loads.iter().map(|&load| Failed::new(loads[load].source_label(), &error)),
                        );
                    } else if fatal.as_ref().is_none_or(|fatal| gravity(fatal) < gravity(&error)) {
                        fatal = Some(error);
                    }
                }
            }
        }
        fatal.map_or(Ok(()), Err)
    }

    /// Puts back the tables that were not finished. A run that was asked to be resumable keeps their slices.
    fn undo(&mut self) -> Result<()> {
        let Some(Writing { sink, state_id, keeps_state, .. }) = &mut self.writing else { return Ok(()) };
        if !*keeps_state && self.unfinished.values().all(|unit| unit.undo.is_empty()) {
            return Ok(());
        }
        self.progress.enter(Phase::Undoing);
        sink.reopen()?;
        let saved = Saved::new(sink.read_state(state_id)?);
        let is_destructive =
            |step: &Step| matches!(step.kind, StepKind::Discard | StepKind::RemoveOwnRows { .. });
        for (key, Unfinished { name, undo: steps }) in &mut self.unfinished {
            if saved.done(key)?.is_some() {
                // The entry can come just before the step that publishes, so the sink has the last word.
                let found = sink.inspect(&[Lookup { name: name.clone(), own_rows: 0 }], true)?;
                if !found.iter().any(|found| found.is_unpublished) {
                    continue;
                }
                sink.record(&[state::forget_done(key)])?;
            }
            let keeps_slices = self.pipeline.resume && saved.bounds(key)?.is_some();
            steps.retain(|step| !(keeps_slices && is_destructive(step)));
            for step in steps.iter_mut() {
                if let StepKind::RemoveOwnRows { own_rows, .. } = &mut step.kind {
                    *own_rows = saved.own_rows(key)?;
                }
            }
            sink.run(steps)?;
            if *keeps_state && !keeps_slices {
                sink.record(&[state::forget_progress(Some(key))])?;
            }
        }
        let left = Saved::new(sink.read_state(state_id)?);
        if !left.has_progress() && !left.has_lasting() { sink.drop_state() } else { Ok(()) }
    }
}

/// Whether the run saves entries that outlast it.
fn adds_lasting_state(pipeline: &Pipeline, loads: &[Load<'_>]) -> bool {
    masking::is_masked(pipeline) || loads.iter().any(|load| load.watermark.is_saved())
}

/// A cancellation is only an echo, and a fault that would come again must not hide behind one that may pass.
fn gravity(error: &Error) -> (bool, bool) {
    (error.kind() != ErrorKind::Cancelled, !error.is_transient())
}

type Cuts = (Vec<Box<dyn Reader>>, Vec<Work>);

/// How many units could run at once.
fn parallel_units(pipeline: &Pipeline, plan: &RunPlan) -> usize {
    if plan.has_parallel_units && pipeline.order == rowferry_core::TableOrder::Any {
        plan.units.len()
    } else {
        1
    }
}

/// Stands in for the sink when values are only checked.
struct Discard;

impl Writer for Discard {
    fn prepare(&mut self, _: &Unit) -> Result<()> {
        Ok(())
    }

    fn write(&mut self, _: &LoadPlan, batches: Batches<'_>, _: Option<&Entry>) -> Result<u64> {
        batches.map(|batch| Ok(batch?.row_count as u64)).sum()
    }

    fn finish(&mut self, _: &Unit, _: &[StateChange]) -> Result<()> {
        Ok(())
    }

    fn record(&mut self, _: &[StateChange]) -> Result<()> {
        Ok(())
    }

    fn close(&mut self) {}

    fn reopen(&mut self) -> Result<()> {
        Ok(())
    }
}
