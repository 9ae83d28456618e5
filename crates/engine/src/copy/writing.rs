//! Carries a plan out at the sink, and takes note of how each unit ended.

use std::collections::HashSet;

use rowferry_core::{Error, ErrorKind, Reader, Result, RunPlan, Sink, Writer};

use crate::crew::{Guests, Stage};
use crate::ends::in_sink;
use crate::finished::Finished;
use crate::planning::Load;
use crate::schedule::{Outcomes, Schedule};
use crate::slicing::Work;
use crate::state::{self, Done, Header, Saved};
use crate::{Failed, Phase, Resumption, TableReport, finished, orphans, watermark};

use super::{Run, Unfinished, adds_lasting_state, parallel_units};

impl Run<'_> {
    pub(super) fn write(
        &mut self,
        schedule: &Schedule<'_>,
        readers: Vec<Box<dyn Reader>>,
        sink: &mut dyn Sink,
        (saved, resumes): (&Saved, bool),
        most: usize,
    ) -> Result<()> {
        let Schedule { pipeline, loads, plan, work, keeps_state, header, .. } = *schedule;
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
        let may_be_taken_over = self.may_repeat && keeps_state;
        self.confirm(if may_be_taken_over { Stage::Writing } else { Stage::Unrepeatable })?;
        if self.handover.is_none() {
            let (traits, appends) = (sink.traits(), finished::is_needed(pipeline));
            self.progress.pass_gate(match () {
                _ if !traits.is_repeatable || appends && !may_be_taken_over => Resumption::MayDouble,
                _ if appends && !traits.typed => Resumption::ExactHere,
                _ => Resumption::Exact,
            })?;
        }
        schedule.masks.save(sink).map_err(in_sink)?;
        sink.run(&plan.before).map_err(in_sink)?;
        let guests = Guests::seat(self.connectors, schedule, sink).map_err(in_sink)?;
        let schedule = &Schedule { guests: guests.as_ref(), ..*schedule };
        let wanted = (0..loads.len()).map(|load| schedule.own_writers(load));
        let wanted = wanted.fold(parallel_units(pipeline, plan), usize::max);
        let mut more_writers = sink.more_writers(wanted.clamp(1, most) - 1).map_err(in_sink)?;
        let mut writers: Vec<&mut dyn Writer> = vec![sink];
        writers.extend(more_writers.iter_mut().map(|writer| &mut **writer as &mut dyn Writer));
        let outcomes = schedule.run(readers, writers);
        more_writers.into_iter().for_each(|mut writer| self.report.add_forgone(writer.take_forgone()));
        self.report.add_forgone(sink.take_forgone());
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
                schedule.reconnect(sink)?;
            }
            schedule.masks.marks.settle(sink).map_err(in_sink)?;
            if let Some(handover) = self.handover {
                handover.hand_over(sink, &header.state_id(pipeline)).map_err(in_sink)?;
                if handover.waits_for_stream() {
                    return Ok(());
                }
            }
            self.reject_orphans(schedule, sink).map_err(in_sink)?;
            sink.run(&plan.after).map_err(in_sink)?;
            self.report.add_forgone(sink.take_forgone());
            self.may_repeat &= pipeline.after_sql.is_empty();
            self.run_user_sql(sink, &pipeline.after_sql, "after")?;
            let may_forget = keeps_state && self.record_append(header, sink).map_err(in_sink)?;
            if may_forget {
                if saved.has_lasting() || adds_lasting_state(pipeline, loads) {
                    let settled = self.handover.map(|own| own.settled(saved, &self.report)).transpose()?;
                    sink.record(&Vec::from_iter(
                        [state::forget_progress(None)].into_iter().chain(settled.into_iter().flatten()),
                    ))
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

    /// Returns false if a record is needed, and the sink refuses it.
    fn record_append(&self, header: &Header, sink: &mut dyn Sink) -> Result<bool> {
        let Some(mut tables) = self.appended.clone() else { return Ok(true) };
        for (key, table) in &mut tables {
            table.has_rows = self.finished.get(key).is_some_and(|done| done.rows > 0);
        }
        let rejected_now: u64 = self.report.tables.iter().map(|table| table.rejected_rows).sum();
        let (listed, file) = self.rejects.summary();
        let rejected = listed.max(rejected_now + self.report.rejected_earlier);
        finished::record(self.pipeline, sink, &Finished::new(self.pipeline, header, tables, (rejected, file)))
    }

    /// These rows have been committed, and so has a watermark that would pass over them.
    fn reject_orphans(&mut self, schedule: &Schedule<'_>, sink: &mut dyn Sink) -> Result<()> {
        let forget = |writer: &mut dyn Writer, load: usize| match schedule.keeps_state {
            true => writer.record(&[watermark::forget(&schedule.loads[load])]),
            false => Ok(()),
        };
        for (load, count) in orphans::reject(schedule, &schedule.plan.orphans, sink, forget)? {
            if let Some(done) = self.finished.get_mut(&schedule.loads[load].key) {
                done.rows = done.rows.saturating_sub(count);
            }
            let label = &schedule.plan.loads[load].label;
            if let Some(table) = self.report.tables.iter_mut().find(|table| table.sink == *label) {
                table.rows = table.rows.saturating_sub(count);
                table.rejected_rows += count;
                table.watermark = None;
            }
        }
        Ok(())
    }

    /// Puts the units' outcomes into the report, and returns the failure that ends the attempt, if any.
    pub(super) fn take_in(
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
}

/// A cancellation is only an echo, and a fault that would come again must not hide behind one that may pass.
fn gravity(error: &Error) -> (bool, bool) {
    (error.kind() != ErrorKind::Cancelled, !error.is_transient())
}
