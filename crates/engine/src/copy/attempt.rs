//! One attempt: connect, plan, compare where the mode needs it, and cut the tables up.

use rowferry_core::{
    Batches, Cancel, Entry, LoadPlan, Mode, Reader, Rehearsal, Reject, Result, RunPlan, Sink, Source,
    Standing, StateChange, TableCopy, TableOrder, Unit, Writer,
};

use crate::compare::{Comparing, Connections, Verdict};
use crate::ends::{in_sink, in_source};
use crate::finished::Finished;
use crate::follow::Handover;
use crate::masking::Masks;
use crate::planning::{Load, Planning};
use crate::schedule::Schedule;
use crate::selection::Chosen;
use crate::slicing::{self, Work};
use crate::state::{Done, Header, Saved};
use crate::transfer::Transferred;
use crate::{assumed, crew, finished, selection};

use super::{Run, Writing, adds_lasting_state, lock, open, parallel_units};

/// With this many tables, round trips and commits cost more than rows, and more connections hide them.
const MANY_TABLES: usize = 16;

type Cuts = (Vec<Box<dyn Reader>>, Vec<Work>);

/// The locked sink, and what it remembers.
struct Locked {
    sink: Box<dyn Sink>,
    header: Header,
    masks: Masks,
    saved: Saved,
    resumes: bool,
    /// An append that this run may be a repeat of.
    last: Option<Finished>,
}

struct Planned<'l> {
    source: Connections,
    loads: Vec<Load<'l>>,
    plan: RunPlan,
    most_connections: usize,
}

fn usual_connections() -> usize {
    std::thread::available_parallelism().map_or(2, usize::from).clamp(2, 8)
}

impl Run<'_> {
    pub(super) fn attempt(&mut self, cancel: &Cancel) -> Result<()> {
        let (pipeline, everything) = (self.pipeline, TableCopy::default());
        let (mut source, mut sink) = open(pipeline, self.connectors, cancel)?;
        let identity =
            if pipeline.following.is_some() { source.stream_identity() } else { source.identity() };
        if identity.is_err() && finished::is_first_try(pipeline) {
            finished::forget_by_command(pipeline, &mut *sink);
        }
        let header = Header::new(pipeline, identity.map_err(in_source)?);
        let mut locked = self.lock(sink, header)?;
        let chosen;
        (chosen, self.report.left_out) = match self.handover {
            Some(handover) => {
                handover.view.iter().try_for_each(|view| source.look_from(view)).map_err(in_source)?;
                self.finished.extend(handover.finished(&locked.saved)?);
                (handover.chosen(), handover.left_out.clone())
            }
            None => selection::choose(pipeline, &everything, &mut |schema| source.list(schema))
                .map_err(in_source)?,
        };
        let Some(planned) = self.plan(chosen, source, &mut locked, cancel)? else { return Ok(()) };
        let Planned { loads, plan, .. } = &planned;
        self.report.describe(pipeline, &locked.header.name, loads, plan);
        for load in loads {
            if let Standing::Finished { created } = load.standing {
                self.finished.insert(load.key.clone(), Done { rows: load.earlier_rows, created });
                self.unfinished.remove(&load.key);
            }
        }
        match pipeline.rehearsal {
            Some(Rehearsal::Plan | Rehearsal::Compare) => self.report_plan(loads, plan),
            _ => self.carry_out(planned, locked, cancel),
        }
    }

    fn lock(&self, mut sink: Box<dyn Sink>, header: Header) -> Result<Locked> {
        let (pipeline, state_id) = (self.pipeline, header.state_id(self.pipeline));
        lock(pipeline, self.connectors, &mut *sink, &header, self.has_begun || self.handover.is_some())?;
        let last = finished::look_up(pipeline, &mut *sink, &header).map_err(in_sink)?;
        let masks = Masks::read(&mut *sink, &state_id).map_err(in_sink)?;
        let saved = Saved::new(sink.read_state(&state_id).map_err(in_sink)?);
        let resumes = pipeline.resume || self.owns_state;
        let last = last.filter(|_| !self.has_begun && !saved.has_progress());
        saved.check(&header, resumes)?;
        Ok(Locked { sink, header, masks, saved, resumes, last })
    }

    /// Takes the snapshot, and decides what happens to each table. Only the user's SQL may write rows.
    /// `None` if the run would repeat a finished append.
    fn plan<'l>(
        &mut self,
        chosen: Vec<Chosen<'l>>,
        mut source: Box<dyn Source>,
        Locked { sink, header, masks, saved, resumes, last }: &mut Locked,
        cancel: &Cancel,
    ) -> Result<Option<Planned<'l>>> {
        let Self { pipeline, connectors, progress, handover, recheck, .. } = *self;
        let cores = usual_connections();
        let most_writers = pipeline.jobs.map_or(cores, usize::from);
        let most_connections =
            pipeline.jobs.map_or(if chosen.len() < MANY_TABLES { cores } else { cores.max(4) }, usize::from);
        let (resumes, finished) = (*resumes, &self.finished);
        let mut planning = Planning { pipeline, saved, resumes, finished, most_writers, failed: Vec::new() };
        let loads = planning.describe(chosen, &mut *source, sink.traits())?;
        let has_record = finished::is_needed(pipeline) && source.traits().is_repeatable;
        self.appended = has_record.then(|| finished::tables(&loads));
        if let Some(last) = last {
            let Some(difference) = last.difference(&loads, &mut **sink).map_err(in_sink)? else {
                last.report_in(&mut self.report);
                self.report.failed = planning.failed;
                return Ok(None);
            };
            self.report
                .notes
                .push(format!("this append has run to its end before, but {difference}, so it runs again"));
            if pipeline.rehearsal.is_none() {
                finished::forget(pipeline, &mut **sink, &header.name).map_err(in_sink)?;
                sink.read_state(&header.state_id(pipeline)).map_err(in_sink)?;
            }
        }
        if pipeline.rehearsal.is_none() && !self.has_begun && !(resumes && saved.has_progress()) {
            self.run_user_sql(&mut **sink, &pipeline.before_sql, "before")?;
        }
        // Not before the user's SQL, which may change what a login gets.
        let spares = self.likely_connections(&loads, most_connections).saturating_sub(1);
        source.connect_ahead(spares);
        sink.connect_ahead(spares);
        let mut loads = planning.inspect(loads, &mut *source, &mut **sink)?;
        recheck.inspect(|recheck| recheck.narrow(&mut loads));
        let routines = crate::design::read(pipeline, &mut loads, &mut *source, sink.traits())?;
        handover.map_or(Ok(()), |handover| handover.admit(&mut loads))?;
        for load in &mut loads {
            load.verdict = Verdict::initial(pipeline, load)?;
        }
        let mut plan = planning.plan(&mut loads, &mut **sink)?;
        for (load, plan) in loads.iter_mut().zip(&plan.loads) {
            load.verdict.allow_for(plan);
        }
        assumed::check_use(pipeline, &loads, &plan)?;
        masks.plan(pipeline, &loads, &plan, saved)?;
        self.may_repeat &= source.traits().is_repeatable && sink.traits().is_repeatable;
        let mut source = Connections::new(source);
        if loads.iter().any(|load| load.verdict.is_open()) {
            self.has_begun = true;
            let most_readers = most_connections;
            let comparing = Comparing {
                pipeline,
                connectors,
                sink: sink.traits(),
                most_readers,
                recheck,
                progress,
                cancel,
            };
            self.report.add_comparisons(comparing.run(&mut source, &mut loads, &plan.loads)?);
            planning.set_aside_uncompared(&mut loads)?;
            let is_equal = |load: &Load<'_>| matches!(load.verdict, Verdict::Equal);
            if let Some(handover) = handover {
                handover.take_bookmarks(&mut *source.source, loads.iter().filter(|load| is_equal(load)))?;
            }
            loads.retain(|load| pipeline.rehearsal != Some(Rehearsal::Compare) && !is_equal(load));
            plan = planning.plan(&mut loads, &mut **sink)?;
        }
        crate::design::leave_out_computed(&mut loads, &plan);
        handover.map_or(Ok(()), |handover| handover.adapt(&loads, &mut plan))?;
        self.report.add_omissions(&loads, &plan, routines);
        self.report.failed = planning.failed;
        Ok(Some(Planned { source, loads, plan, most_connections }))
    }

    /// How many connections to each end the loads will probably use, as far as can be told before they are planned.
    /// A comparison must have the first pick of a server's connections, and opens its own.
    fn likely_connections(&self, loads: &[Load<'_>], most: usize) -> usize {
        let pipeline = self.pipeline;
        let is_bulk =
            |load: &Load<'_>| load.is_large(pipeline) && load.parts[0].chosen.selection.watermark.is_none();
        let may_be_compared = |load: &Load<'_>| {
            let mode = load.mode(pipeline);
            mode == Mode::Mirror || mode.merges() && is_bulk(load)
        };
        match () {
            _ if pipeline.rehearsal.is_some() || self.connectors.crew().is_some() => 1,
            _ if loads.iter().any(may_be_compared) => 1,
            _ if loads.iter().any(is_bulk) => most,
            _ if pipeline.order == TableOrder::Any => most.min(loads.len()),
            _ => 1,
        }
    }

    fn report_plan(&mut self, loads: &[Load<'_>], plan: &RunPlan) -> Result<()> {
        let tables = loads.iter().zip(&plan.loads);
        let work: Vec<Work> =
            tables.map(|(load, plan)| Work::without_slices(self.pipeline, load, plan)).collect();
        let planned = |unit: &Unit| unit.loads.iter().map(|_| Transferred::default()).collect();
        self.take_in(plan.units.iter().map(planned).map(Ok).enumerate().collect(), loads, plan, &work)
    }

    fn carry_out(&mut self, planned: Planned<'_>, locked: Locked, cancel: &Cancel) -> Result<()> {
        let Self { pipeline, progress, rejects, handover, .. } = *self;
        let Planned { mut source, loads, plan, mut most_connections } = planned;
        let Locked { sink, header, masks, saved, resumes, .. } = locked;
        if self.writing.is_none() {
            self.report.add_earlier_losses(&loads, &saved)?;
        }
        if handover.is_none() {
            let finished = loads.iter().zip(&plan.loads).filter(|(load, _)| load.is_finished());
            rejects.start_attempt(finished.map(|(_, plan)| plan.label.clone()))?;
        }
        self.may_repeat &= plan.loads.iter().all(|load| load.is_repeatable);
        let keeps_state = self.keeps_state(&loads, &plan, &saved);
        let invitations = match self.connectors.crew().filter(|_| keeps_state && self.may_repeat) {
            Some(crew) => {
                crew::invite(crew, pipeline, &loads, &plan, &mut *source.source, &mut self.report.notes)?
            }
            None => Vec::new(),
        };
        // The jobs are then the other machines'.
        if invitations.iter().any(Option::is_some) {
            most_connections = most_connections.min(usual_connections());
        }
        let (readers, mut work) = self.cut_up(source, &loads, &plan, &saved, most_connections)?;
        for (work, invitations) in work.iter_mut().zip(invitations) {
            work.invitations = invitations.filter(|_| work.pieces.len() > 1);
        }
        let schedule = Schedule {
            pipeline,
            loads: &loads,
            plan: &plan,
            work: &work,
            keeps_state,
            header: &header,
            retries: self.may_repeat.then_some(self.retries),
            rejects,
            masks: &masks,
            handover,
            guests: None,
            progress,
            cancel,
        };
        if pipeline.rehearsal.is_some() {
            return self.take_in(schedule.run(readers, vec![&mut Discard]), &loads, &plan, &work);
        }
        // The sink stays with the run, which may need it to undo.
        self.has_begun = true;
        self.headers.push(header.clone());
        let mut writing = Writing { sink, state_id: header.state_id(pipeline), keeps_state };
        let outcome = self.write(&schedule, readers, &mut *writing.sink, (&saved, resumes), most_connections);
        writing.sink.close();
        self.writing = Some(writing);
        outcome
    }

    /// A small copy that is one transaction has no use for state, unless it appends. A large one takes long
    /// enough after its commit to be killed there.
    fn keeps_state(&self, loads: &[Load<'_>], plan: &RunPlan, saved: &Saved) -> bool {
        let has_steps = plan.units.len() > 1
            || self.pipeline.resume
            || self.connectors.crew().is_some()
            || finished::is_needed(self.pipeline)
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
        let readers = source.open_readers(&relations, wanted).map_err(in_source)?;
        if let Some(handover) = self.handover {
            handover.take_bookmarks(&mut *source.source, to_do().map(|(load, _)| load))?;
        }
        let work = tables().map(|(load, plan)| match self.handover.is_some_and(Handover::is_without_rows) {
            true => Ok(Work::without_slices(self.pipeline, load, plan)),
            false => slicing::cut(self.pipeline, (load, plan), saved, readers, &mut *source.source),
        });
        let work = work.collect::<Result<_>>()?;
        self.progress.expect(
            to_do().filter_map(|(load, _)| load.estimated_rows()).reduce(u64::saturating_add),
            to_do().count(),
        );
        for (load, plan) in to_do() {
            let waiting =
                crate::TableProgress { estimated_rows: load.estimated_rows(), ..Default::default() };
            self.progress.change_table(&plan.label, |table| *table = waiting);
        }
        Ok((source.into_readers(), work))
    }
}

/// Stands in for the sink when values are only checked.
struct Discard;

impl Writer for Discard {
    fn prepare(&mut self, _: &Unit) -> Result<()> {
        Ok(())
    }

    fn write(&mut self, _: &LoadPlan, batches: Batches<'_>, _: Option<&Entry>, _: Reject<'_>) -> Result<u64> {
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
