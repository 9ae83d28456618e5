//! Listens to the server: for its leave to write, and for its hanging up, which stops the run.

use std::io;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use rowferry_core::{Error, Result};
use rowferry_engine::Resumption;
use rowferry_local::platform::ask_self_to_stop;
use rowferry_local::spawn;
use rowferry_server::order::{Event, JobOrder};

use super::child::tell;
use crate::run::Exit;

struct Gate {
    answers: Mutex<Receiver<()>>,
    lease: Duration,
    may_move: bool,
}

/// Absent for a run that is never resumed.
static GATE: OnceLock<Gate> = OnceLock::new();

pub fn listen(order: &JobOrder, may_be_resumed: bool) -> Result<()> {
    let (answered, answers) = mpsc::channel();
    if may_be_resumed {
        GATE.get_or_init(|| Gate { answers: answers.into(), lease: order.lease, may_move: order.may_move });
    }
    spawn("server", move || {
        io::stdin().lines().map_while(io::Result::ok).for_each(|_| answered.send(()).unwrap_or_default());
        ask_self_to_stop();
    })
}

/// Returns once the server has stored what the next attempt must do.
pub fn pass(resumption: Resumption) -> Result<()> {
    let Some(gate) = GATE.get() else { return Ok(()) };
    let may_double =
        resumption == Resumption::MayDouble || resumption == Resumption::ExactHere && gate.may_move;
    tell(&Event::Writing { may_double });
    match gate.answers.lock().unwrap_or_else(PoisonError::into_inner).recv_timeout(gate.lease) {
        Ok(()) => Ok(()),
        Err(RecvTimeoutError::Disconnected) => Err(Error::cancelled()),
        Err(RecvTimeoutError::Timeout) => {
            // Without a result the run counts as lost, and the sink's lock is free for its next attempt.
            tracing::error!("the server has not answered within its lease");
            std::process::exit(Exit::Failure as i32)
        }
    }
}
