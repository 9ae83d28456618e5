//! Finds exactly the rows that a server refuses, while the others load in bulk.
//!
//! Rows stream in chunks, each under a savepoint and each kept until it is through. A chunk that fails is taken
//! back and halved until single rows are left. Halves go in order, so of two rows with one key the first stays.

use rowferry_core::{Batch, Batches, Chunks, Error, LoadPlan, Reject, Rejected, Result};

use crate::Load;

const CHUNK_BYTES: usize = 4 << 20;

/// Tries to load rows. The inner error is a row's fault, and leaves no trace of the try.
type Try<'a> = &'a mut dyn FnMut(Batches<'_>) -> Result<Result<u64>>;

pub(super) fn load<S: Load>(
    session: &mut S,
    plan: &LoadPlan,
    chunks: &Chunks,
    batches: Batches<'_>,
    reject: Reject<'_>,
) -> Result<u64> {
    const RELEASE: &str = "RELEASE SAVEPOINT rowferry_chunk";
    let apply: Vec<&str> = chunks.apply.iter().map(String::as_str).chain([RELEASE]).collect();
    let clear: Vec<&str> = chunks.clear.iter().map(String::as_str).collect();
    let mut try_load = |batches: Batches<'_>| {
        session.execute("SAVEPOINT rowferry_chunk")?;
        match session
            .load(plan, batches)
            .and_then(|row_count| session.execute_all(&apply).map(|()| row_count))
        {
            Ok(row_count) if clear.is_empty() => Ok(Ok(row_count)),
            Ok(row_count) => session.execute_all(&clear).map(|()| Ok(row_count)),
            Err(error) if S::blames_a_row(&error) => {
                // If the failure took the whole transaction with it, it says more than the lost savepoint does.
                match session.execute_all(&["ROLLBACK TO SAVEPOINT rowferry_chunk", RELEASE]) {
                    Ok(()) => Ok(Err(error)),
                    Err(lost) => Err(if lost.is_transient() { lost } else { error }),
                }
            }
            Err(error) => Err(error),
        }
    };
    in_chunks(batches, &mut try_load, &|error, batch| reject(Rejected::new(error, &plan.columns, batch, 0)))
}

fn in_chunks(
    batches: Batches<'_>,
    try_load: Try<'_>,
    reject: &dyn Fn(Error, &Batch) -> Result<()>,
) -> Result<u64> {
    let (mut batches, mut row_count) = (batches.peekable(), 0);
    while batches.peek().is_some() {
        let (mut chunk, mut byte_count, mut failure) = (Vec::new(), 0, None);
        let outcome = try_load(&mut std::iter::from_fn(|| {
            let batch = batches.next_if(|_| byte_count < CHUNK_BYTES)?;
            let batch = batch.inspect_err(|error| failure = Some(error.clone()));
            Some(batch.inspect(|batch| {
                byte_count += batch.byte_count;
                chunk.push(batch.clone());
            }))
        }));
        failure.map_or(Ok(()), Err)?;
        row_count += outcome?.or_else(|error| halve(&chunk, error, try_load, reject))?;
    }
    Ok(row_count)
}

/// Loads the good rows among those that have just failed together.
fn halve(
    failed: &[Batch],
    error: Error,
    try_load: Try<'_>,
    reject: &dyn Fn(Error, &Batch) -> Result<()>,
) -> Result<u64> {
    let parts;
    let (first, second) = match failed {
        [] => return Err(error),
        [row] if row.row_count == 1 => return reject(error, row).map(|()| 0),
        [batch] => {
            parts =
                [0..batch.row_count / 2, batch.row_count / 2..batch.row_count].map(|rows| batch.slice(rows));
            parts.split_at(1)
        }
        _ => failed.split_at(failed.len() / 2),
    };
    let load = |half: &[Batch]| {
        try_load(&mut half.iter().cloned().map(Ok))?.or_else(|error| halve(half, error, try_load, reject))
    };
    [first, second].into_iter().map(load).sum()
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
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
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 64, ..Default::default() })]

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
