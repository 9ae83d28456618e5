//! One copy from start to end: open, plan, prepare, transfer, finish; and undo if any of that fails.

use std::time::Instant;

use rowferry_core::{
    Cancel, Column, Endpoint, Error, Intake, LoadPlan, LoadRequest, Pipeline, RateLimit, Reader, Rehearsal,
    Relation, Result, Sink, Slice, Source, Step, Strategy, Wanted, Writer,
};

use crate::transfer::{Discard, Transfer, Transferred};
use crate::{Adjusted, ColumnMapping, Phase, Progress, Refused, Report, TableReport, mapping};

/// Small enough to stay in a core's cache from the reader's last write to the writer's last read.
const BATCH_BYTES: usize = 256 << 10;
/// With one writer, a whole slice waits in memory while earlier ones are written.
const ORDERED_SLICE_BYTES: u64 = 8 << 20;
const MOST_SLICES: u64 = 1 << 16;

/// Turns endpoints into connectors.
pub trait Connectors: Sync {
    fn source(&self, endpoint: &Endpoint, cancel: &Cancel) -> Result<Box<dyn Source>>;
    fn sink(&self, endpoint: &Endpoint, cancel: &Cancel) -> Result<Box<dyn Sink>>;
}

/// Runs the pipeline. After an error the sink is as it was, or the error says why not.
///
/// A failure sets `cancel` too, to stop the other threads; the error's kind tells the two apart.
pub fn copy(
    pipeline: &Pipeline,
    connectors: &dyn Connectors,
    progress: &Progress,
    cancel: &Cancel,
) -> Result<Report> {
    run(pipeline, connectors, progress, cancel).inspect_err(|_| cancel.wait_for_hooks())
}

fn run(
    pipeline: &Pipeline,
    connectors: &dyn Connectors,
    progress: &Progress,
    cancel: &Cancel,
) -> Result<Report> {
    let started_at = Instant::now();
    let (source, sink) = std::thread::scope(|scope| {
        let sink =
            scope.spawn(|| connectors.sink(&pipeline.sink, cancel).map_err(|error| error.context("sink")));
        let source = connectors.source(&pipeline.source, cancel).and_then(|mut source| {
            let relation = source.describe(&pipeline.table.selection)?;
            Ok((source, relation))
        });
        if source.is_err() {
            cancel.cancel();
        }
        let sink = sink.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        (source.map_err(|error| error.context("source")), sink)
    });
    let ((mut source, relation), mut sink) = (source?, sink?);
    let job = Job::plan(pipeline, relation, &mut *source, &mut *sink, progress, cancel)?;
    let transferred = match pipeline.rehearsal {
        Some(Rehearsal::Plan) => Ok(Transferred { writers: job.plan.writers, ..Transferred::default() }),
        Some(Rehearsal::CheckValues) => job.check_values(&mut *source),
        None => job.load(source, &mut *sink),
    };
    let table = job.report(transferred.map_err(|error| error.context(format!("table {}", job.plan.label)))?);
    Ok(Report { rows: table.rows, seconds: started_at.elapsed().as_secs_f64(), tables: vec![table] })
}

/// One table, matched to its sink.
struct Job<'a> {
    pipeline: &'a Pipeline,
    relation: Relation,
    plan: LoadPlan,
    intake: Intake,
    most_connections: usize,
    progress: &'a Progress,
    cancel: &'a Cancel,
}

struct Work {
    more_readers: Vec<Box<dyn Reader>>,
    slices: Vec<Slice>,
}

impl<'a> Job<'a> {
    fn plan(
        pipeline: &'a Pipeline,
        mut relation: Relation,
        source: &mut dyn Source,
        sink: &mut dyn Sink,
        progress: &'a Progress,
        cancel: &'a Cancel,
    ) -> Result<Self> {
        let (traits, in_sink) = (sink.traits(), |error: Error| error.context("sink"));
        let name = mapping::sink_table_name(pipeline, &relation, traits)?;
        let existing = sink.inspect(name.as_ref(), pipeline.rehearsal.is_some()).map_err(in_sink)?;
        mapping::check_sink(pipeline, &relation, name.as_ref(), existing.as_ref())?;
        mapping::override_key(pipeline, &mut relation)?;
        let names = mapping::sink_column_names(pipeline, &relation, existing.as_ref(), traits)?;

        let sink_columns: Vec<Option<&Column>>;
        let wanted = match &existing {
            Some(table) if traits.typed => {
                let named = |name: &Option<String>| {
                    table.columns.iter().find(|column| Some(&column.name) == name.as_ref())
                };
                sink_columns = names.iter().map(named).collect();
                Wanted::Columns(&sink_columns)
            }
            None if traits.typed && traits.engine != source.engine() => Wanted::Types,
            _ => Wanted::Anything,
        };
        source.settle(&mut relation, wanted).map_err(|error| error.context("source"))?;

        let cores = std::thread::available_parallelism().map_or(2, usize::from);
        let most_connections = pipeline.jobs.map_or(cores.clamp(2, 8), usize::from);
        let (columns, key) = mapping::requested_columns(pipeline, &relation, &names)?;
        let request = LoadRequest {
            table: name.as_ref(),
            relation: &relation,
            columns,
            key,
            options: &pipeline.load,
            most_writers: most_connections,
        };
        let mut plan = sink.plan(&request).map_err(in_sink)?;
        for (column, _) in relation.columns.iter().zip(&names).filter(|(_, name)| name.is_none()) {
            plan.notes.push(format!("column {} is not copied, because the sink computes it", column.name));
        }

        let count_refusals = pipeline.rehearsal == Some(Rehearsal::CheckValues);
        let agree = |(source, sink): (&Column, &Column)| {
            source.column_type.wire.is_some() && source.column_type.wire == sink.column_type.wire
        };
        let intake = Intake {
            routes: mapping::routes(pipeline, &relation, &names, &plan),
            columns: plan.columns.clone(),
            key: plan.key.clone(),
            wire: !count_refusals
                && relation.columns.len() == plan.columns.len()
                && relation.columns.iter().zip(&plan.columns).all(agree),
            count_refusals,
            batch_bytes: match pipeline.rate_limit {
                Some(RateLimit::Total(rate) | RateLimit::PerReader(rate)) => {
                    (rate.get() / 10).min(BATCH_BYTES as u64) as usize
                }
                None => BATCH_BYTES,
            },
            batch_rows: pipeline.batch_rows.map_or(usize::MAX, usize::from),
        };
        Ok(Self { pipeline, relation, plan, intake, most_connections, progress, cancel })
    }

    /// Opens further readers where they pay, and cuts the work up for them.
    fn split(&self, source: &mut dyn Source, writers: usize) -> Result<Work> {
        let is_worth_it = self.relation.is_large() || self.plan.strategy == Strategy::Parallel;
        let readers = match self.most_connections - 1 {
            more @ 1.. if is_worth_it => source.more_readers(&self.relation, more)?,
            _ => Vec::new(),
        };
        let by_size = self.relation.estimated_bytes.unwrap_or(0) / ORDERED_SLICE_BYTES;
        let count = match (readers.len() + 1, writers) {
            (1, _) => 1,
            (readers, 1) => (by_size.min(MOST_SLICES) as usize).max(readers),
            // Long runs of neighbouring keys load fastest; a few for each writer even out a skewed table.
            (_, writers) => writers * (by_size as usize / writers / 16).clamp(1, 8),
        };
        Ok(Work { more_readers: readers, slices: source.slice(&self.relation, count)? })
    }

    fn transfer(
        &self,
        source: &mut dyn Source,
        Work { mut more_readers, slices }: Work,
        writers: Vec<&mut dyn Writer>,
    ) -> Result<Transferred> {
        self.progress.expect(self.relation.estimated_rows);
        self.progress.enter(Phase::Copying);
        let mut readers: Vec<&mut dyn Reader> = vec![source];
        readers.extend(
            more_readers.iter_mut().take(slices.len() - 1).map(|reader| &mut **reader as &mut dyn Reader),
        );
        let transfer = Transfer {
            relation: &self.relation,
            slices: &slices,
            intake: &self.intake,
            plan: &self.plan,
            rate_limit: self.pipeline.rate_limit,
            progress: self.progress,
            cancel: self.cancel,
        };
        transfer.run(readers, writers)
    }

    fn check_values(&self, source: &mut dyn Source) -> Result<Transferred> {
        let work = self.split(source, 1)?;
        let checked = self.transfer(source, work, vec![&mut Discard])?;
        Ok(Transferred { writers: self.plan.writers, ..checked })
    }

    fn load(&self, mut source: Box<dyn Source>, sink: &mut dyn Sink) -> Result<Transferred> {
        let work = self.split(&mut *source, self.plan.writers)?;
        self.plan.notes.iter().for_each(|note| tracing::info!("{note}"));
        self.progress.enter(Phase::Preparing);
        let transferred = sink.prepare(&self.plan).and_then(|mut more_writers| {
            let mut writers: Vec<&mut dyn Writer> = vec![sink];
            writers.extend(more_writers.iter_mut().map(|writer| &mut **writer as &mut dyn Writer));
            self.transfer(&mut *source, work, writers)
        });
        // Within one database, the source's locks could hold up the sink's last steps.
        drop(source);
        let finished = transferred.and_then(|transferred| {
            self.progress.enter(Phase::Finishing);
            sink.finish(&self.plan).map(|()| transferred)
        });
        finished.map_err(|error| {
            self.progress.enter(Phase::Undoing);
            match sink.abandon(&self.plan) {
                Ok(()) => error,
                Err(cause) => error.with_hint(format!(
                    "the sink could not be put back ({}); it may hold some of the new rows, and the next run \
                     on this table restores any index or constraint that is missing",
                    cause.message()
                )),
            }
        })
    }

    fn report(&self, transferred: Transferred) -> TableReport {
        let Transferred { rows_by_reader, bytes, writers, tally } = transferred;
        let name = |position: usize| self.plan.columns[position].name.clone();
        let statements = |steps: &[Step]| steps.iter().map(|step| step.statement.clone()).collect();
        let copied =
            self.relation.columns.iter().zip(&self.intake.routes).filter(|(_, route)| route.target.is_some());
        TableReport {
            source: self.relation.label.clone(),
            sink: self.plan.label.clone(),
            rows: rows_by_reader.iter().sum(),
            bytes,
            estimated_rows: self.relation.estimated_rows,
            created: self.plan.creates,
            strategy: self.plan.strategy.name(),
            readers: rows_by_reader.len(),
            writers,
            rows_by_reader,
            passthrough: self.intake.wire,
            columns: (copied.zip(&self.plan.columns))
                .map(|((source, _), sink)| ColumnMapping {
                    source: source.name.clone(),
                    source_type: source.column_type.to_string(),
                    sink: sink.name.clone(),
                    sink_type: sink.column_type.to_string(),
                })
                .collect(),
            before: statements(&self.plan.before),
            after: statements(&self.plan.after),
            adjusted: (tally.adjusted.into_iter())
                .map(|((position, loss), count)| Adjusted {
                    column: name(position),
                    kind: loss.name(),
                    count,
                })
                .collect(),
            refused: (tally.refused.into_iter())
                .map(|((position, reason), (count, first))| Refused {
                    column: name(position),
                    reason,
                    count,
                    example: first.message().to_owned(),
                    hint: first.hint().map(str::to_owned),
                })
                .collect(),
            notes: self.plan.notes.clone(),
        }
    }
}
