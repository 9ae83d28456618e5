//! Steps that are worth a try: one that the server refuses is reported, and the others still take effect.

use std::sync::atomic::{AtomicUsize, Ordering};

use rowferry_core::{Error, ErrorKind, Forgone, Result, Step, StepKind};

use super::writer::SqlWriter;
use crate::{Dialect, Load, Role, Session, open_several, side_by_side};

const VALIDATIONS_PER_TRANSACTION: usize = 200;

/// The server's refusal of a statement, as opposed to a failure that ends the run.
fn refusal(session: &mut impl Session, statements: &[&str]) -> Result<Option<Error>> {
    match session.execute_all(statements) {
        Err(error)
            if !error.is_transient()
                && !matches!(error.kind(), ErrorKind::Cancelled | ErrorKind::Io)
                && !session.dialect().lacks_means(&error) =>
        {
            Ok(Some(error))
        }
        outcome => outcome.map(|()| None),
    }
}

fn statements(steps: &[Step]) -> Vec<&str> {
    steps.iter().map(|step| step.statement.as_str()).collect()
}

fn give_up(step: &Step, refusal: &Error) -> Option<Forgone> {
    let (StepKind::Tentative(forgone) | StepKind::Validate { forgone, .. }) = &step.kind else { return None };
    tracing::warn!("not carried over, since the sink refused {}: {}", step.statement, refusal.message());
    Some(forgone.clone())
}

/// Runs [attempts](StepKind::Tentative), inside the open transaction where DDL is part of one.
pub(super) fn attempt(session: &mut impl Session, steps: &[Step]) -> Result<Vec<Forgone>> {
    let is_guarded = session.dialect().features().transactional_ddl && !session.is_outside_transaction();
    let mut try_out = |statements: &[&str]| {
        if !is_guarded {
            return refusal(session, statements);
        }
        let refused = refusal(session, &[&["SAVEPOINT attempt"], statements, &["RELEASE attempt"]].concat())?;
        if refused.is_some() {
            session.execute_all(&["ROLLBACK TO attempt", "RELEASE attempt"])?;
        }
        Ok(refused)
    };
    let mut forgone = Vec::new();
    if !(is_guarded && steps.len() > 1 && try_out(&statements(steps))?.is_none()) {
        for step in steps {
            forgone.extend(try_out(&[&step.statement])?.and_then(|error| give_up(step, &error)));
        }
    }
    Ok(forgone)
}

/// Splits [validations](StepKind::Validate) into batches that lock no table of another: one for each large table.
fn batches(steps: &[Step]) -> Vec<&[Step]> {
    let lane = |step: &Step| match step.kind {
        StepKind::Validate { table, is_slow: true, .. } => Some(table),
        _ => None,
    };
    steps.chunk_by(|first, second| lane(first) == lane(second)).collect()
}

/// Works through the validations, on up to `most` connections.
pub(super) fn validate<S: Load>(writer: &mut SqlWriter<S>, steps: &[Step], most: usize) -> Result<()> {
    if steps.is_empty() {
        return Ok(());
    }
    let (batches, SqlWriter { settings, cancel, .. }) = (batches(steps), &*writer);
    let mut others =
        open_several(batches.len().min(most) - 1, cancel, || S::open(settings, Role::Sink, cancel))?;
    let sessions = others.iter_mut().chain([writer.session()?]);
    let next = &AtomicUsize::new(0);
    let work = |session: &mut S| {
        let mut forgone = Vec::new();
        while let Some(batch) = batches.get(next.fetch_add(1, Ordering::Relaxed)) {
            for steps in batch.chunks(VALIDATIONS_PER_TRANSACTION) {
                if refusal(session, &statements(steps))?.is_none() {
                    continue;
                }
                for step in steps {
                    forgone.extend(
                        refusal(session, &[&step.statement])?.and_then(|error| give_up(step, &error)),
                    );
                }
            }
        }
        Ok(forgone)
    };
    let forgone: Vec<Vec<Forgone>> = side_by_side(sessions, work).into_iter().collect::<Result<_>>()?;
    writer.forgone.extend(forgone.concat());
    Ok(())
}
