//! Finds exactly the rows that a server refuses, while the others load in bulk.
//!
//! Rows stream in chunks, each under a savepoint and each kept until it is through. A chunk that fails is taken
//! back, and its first bad row is found by halving. Rows go in order, so of two with one key the first stays.
//! Later chunks are a fraction of the distance between bad rows, so few good rows are ever taken back.

use std::collections::VecDeque;
use std::iter::Fuse;

use rowferry_core::{
    Batch, Batches, Chunks, Error, ErrorKind, LoadPlan, Reject, Rejected, Result, Step, StepKind,
};

use super::writer::SqlWriter;
use crate::Load;

const CHUNK_BYTES: usize = 4 << 20;
const LEAST_CHUNK_ROWS: usize = 32;
/// A staging table that has held so many rows is quicker to renew than to scan.
const MOST_DEAD_ROWS: usize = 4096;

/// Tries to load rows. The inner error is a row's fault, and leaves no trace of the try.
type Try<'a> = &'a mut dyn FnMut(Batches<'_>) -> Result<Result<u64>>;

pub(super) fn load<S: Load>(
    writer: &mut SqlWriter<S>,
    plan: &LoadPlan,
    chunks: &Chunks,
    batches: Batches<'_>,
    reject: Reject<'_>,
) -> Result<u64> {
    const RELEASE: &str = "RELEASE SAVEPOINT rowferry_chunk";
    let apply = [&chunks.apply[..], &[Step { statement: RELEASE.to_owned(), kind: StepKind::Run }]].concat();
    let (delete, mut dead_rows) = ([format!("DELETE FROM {}", plan.destination)], 0);
    let mut try_load = |batches: Batches<'_>| {
        let clear = match dead_rows {
            _ if chunks.apply.is_empty() => &[],
            0..MOST_DEAD_ROWS => &delete[..],
            _ => {
                dead_rows = 0;
                &chunks.renew[..]
            }
        };
        let start: Vec<&str> = clear.iter().map(String::as_str).chain(["SAVEPOINT rowferry_chunk"]).collect();
        writer.session()?.execute_all(&start)?;
        let mut sent_rows = 0;
        let mut batches =
            batches.inspect(|batch| sent_rows += batch.as_ref().map_or(0, |batch| batch.row_count));
        let loaded = writer.session()?.load(plan, &mut batches);
        dead_rows += sent_rows;
        let applied = loaded.and_then(|row_count| match row_count < sent_rows as u64 {
            true => Err(Error::data("a trigger or a rule on the sink table dropped the row")),
            false => writer.run(&apply, &[]).map(|()| row_count),
        });
        match applied {
            // Our own checks have no server's code.
            Err(error)
                if S::blames_a_row(&error) || error.kind() == ErrorKind::Data && error.code().is_none() =>
            {
                // If the failure took the whole transaction with it, it says more than the lost savepoint does.
                match writer.session()?.execute_all(&["ROLLBACK TO SAVEPOINT rowferry_chunk", RELEASE]) {
                    Ok(()) => Ok(Err(error)),
                    Err(lost) => Err(if lost.is_transient() { lost } else { error }),
                }
            }
            outcome => outcome.map(Ok),
        }
    };
    in_chunks(batches, &mut try_load, &|error, batch| reject(Rejected::new(error, &plan.columns, batch, 0)))
}

fn in_chunks(
    batches: Batches<'_>,
    try_load: Try<'_>,
    reject: &dyn Fn(Error, &Batch) -> Result<()>,
) -> Result<u64> {
    let (mut queue, mut written) = (Queue { front: VecDeque::new(), rest: batches.fuse() }, 0);
    // So many rows at the front of the queue hold a bad one.
    let mut suspects: usize = 0;
    // The good rows since the last bad one, and between the last two.
    let (mut run, mut last_run) = (0, usize::MAX);
    while queue.has_rows()? {
        let most_rows =
            if suspects > 0 { suspects.div_ceil(2) } else { (run.max(last_run) / 4).max(LEAST_CHUNK_ROWS) };
        let (mut chunk, mut row_count, mut byte_count, mut failure) = (Vec::new(), 0, 0, None);
        let outcome = try_load(&mut std::iter::from_fn(|| {
            let room = Some(most_rows - row_count).filter(|&room| room > 0 && byte_count < CHUNK_BYTES)?;
            let batch = queue.take(room)?.inspect_err(|error| failure = Some(error.clone()));
            Some(batch.inspect(|batch| {
                (row_count, byte_count) = (row_count + batch.row_count, byte_count + batch.byte_count);
                chunk.push(batch.clone());
            }))
        }));
        failure.map_or(Ok(()), Err)?;
        match (outcome?, row_count) {
            (Ok(count), _) => {
                (written, run, suspects) =
                    (written + count, run + row_count, suspects.saturating_sub(row_count))
            }
            (Err(error), 0) => return Err(error),
            (Err(error), 1) => {
                reject(error, &chunk[0])?;
                (last_run, run, suspects) = (run, 0, 0);
            }
            (Err(_), _) => {
                suspects = row_count;
                chunk.into_iter().rev().for_each(|batch| queue.front.push_front(batch));
            }
        }
    }
    Ok(written)
}

/// The rows still to load.
struct Queue<'a> {
    front: VecDeque<Batch>,
    rest: Fuse<Batches<'a>>,
}

impl Queue<'_> {
    fn has_rows(&mut self) -> Result<bool> {
        if self.front.is_empty() {
            self.front.extend(self.rest.next().transpose()?);
        }
        Ok(!self.front.is_empty())
    }

    fn take(&mut self, most_rows: usize) -> Option<Result<Batch>> {
        let batch = self.front.pop_front().map(Ok).or_else(|| self.rest.next())?;
        Some(batch.map(|batch| {
            if batch.row_count <= most_rows {
                return batch;
            }
            self.front.push_front(batch.slice(most_rows..batch.row_count));
            batch.slice(0..most_rows)
        }))
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use proptest::prelude::*;
    use rowferry_core::{Collector, Column, ColumnType, Intake, Kind, OnRefusal, Route, Value};

    use super::*;

    fn batches(row_count: i64, batch_rows: usize) -> Vec<Batch> {
        let intake = Intake {
            routes: vec![Route {
                source: Kind::INT64,
                target: Some(0),
                allowed: Vec::new(),
                mask: None,
                assumed: Default::default(),
            }],
            columns: vec![Column::new("n", ColumnType::new(Kind::INT64))],
            key: Vec::new(),
            wire: false,
            on_refusal: OnRefusal::Stop,
            batch_bytes: usize::MAX,
            batch_rows,
        };
        let mut batches = Vec::new();
        let mut deliver = |mut batch: Batch| {
            batch.byte_count = CHUNK_BYTES / 3;
            batches.push(batch);
            Ok(())
        };
        let mut collector = Collector::new(&intake, &mut deliver);
        for number in 0..row_count {
            collector.push(0, Value::Int(number));
            collector.end_row().unwrap();
        }
        collector.flush().unwrap();
        batches
    }

    fn numbers(batch: &Batch) -> Vec<i64> {
        (0..batch.row_count).map(|row| batch.columns()[0].get(row).display().parse().unwrap()).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(64))]

        #[test]
        fn exactly_the_bad_rows_are_rejected(bad in prop::collection::btree_set(0..200i64, 0..20), batch_rows in 1..90usize) {
            let (mut stored, rejected) = (Vec::new(), RefCell::new(Vec::new()));
            let mut try_load = |batches: Batches<'_>| {
                let mut rows = Vec::new();
                for batch in batches {
                    rows.extend(numbers(&batch?));
                    if rows.iter().any(|number| bad.contains(number)) {
                        return Ok(Err(Error::data("bad")));
                    }
                }
                stored.extend(rows.iter().copied());
                Ok(Ok(rows.len() as u64))
            };
            let reject = |_, row: &Batch| {
                rejected.borrow_mut().extend(numbers(row));
                Ok(())
            };
            let count = in_chunks(&mut batches(200, batch_rows).into_iter().map(Ok), &mut try_load, &reject).unwrap();
            prop_assert_eq!(count as usize, 200 - bad.len());
            prop_assert_eq!(stored, (0..200).filter(|number| !bad.contains(number)).collect::<Vec<_>>());
            prop_assert_eq!(rejected.into_inner(), Vec::from_iter(bad));
        }
    }
}
