//! The one place where an order is set going: as a child process, with an empty environment and a home of its own.
//!
//! So a run sees none of the server's variables or password files, and its crash or its memory is not the server's.

use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Read, Write};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use rowferry_core::{Error, Result};
use rowferry_local::platform::own_command;
use rowferry_local::{Program, spawn};

use crate::App;
use crate::order::{Ending, Event, Order};
use crate::problem::{self, Problem};

const INHERITED: [&str; 6] = ["PATH", "TZ", "TMPDIR", "LD_LIBRARY_PATH", "SSL_CERT_FILE", "SSL_CERT_DIR"];
const MOST_EVENT_BYTES: u64 = 64 << 20;
const MOST_LINE_BYTES: u64 = 16 << 10;
/// For the log to end after the process has, in case a handler's program still holds it open.
const LAST_WORDS: Duration = Duration::from_secs(1);
const MOST_QUESTIONS: usize = 8;
const ANSWER_TIME: Duration = Duration::from_secs(120);

pub enum News {
    Event(Event),
    Log(String),
}

enum Message {
    News(News),
    EventsEnded,
}

/// Dropping it kills the process.
pub struct Execution {
    messages: Receiver<Message>,
    input: Option<PipeWriter>,
    has_ended: bool,
    _program: Program,
}

impl Execution {
    pub fn start(app: &App, order: &Order) -> Result<Self> {
        let failed = |cause| Error::io("start the run's process", cause);
        let [(given, mut input), (events, output), (log, errors)] =
            [io::pipe().map_err(failed)?, io::pipe().map_err(failed)?, io::pipe().map_err(failed)?];
        let mut command = command(app).map_err(failed)?;
        command.stdin(given).stdout(output).stderr(errors);
        let program = Program::start(command).map_err(failed)?;
        let (sender, messages) = mpsc::sync_channel(64);
        let log_sender = sender.clone();
        spawn("run log", move || {
            relay(log, MOST_LINE_BYTES, &log_sender, |line| {
                Some(News::Log(String::from_utf8_lossy(line).into()))
            });
        })?;
        spawn("run events", move || {
            relay(events, MOST_EVENT_BYTES, &sender, |line| {
                serde_json::from_slice(line).ok().map(News::Event)
            });
            let _ = sender.send(Message::EventsEnded);
        })?;
        writeln!(input, "{}\n{}", app.frontend.child_preface, crate::store::to_json(order))
            .map_err(failed)?;
        Ok(Self { messages, input: Some(input), has_ended: false, _program: program })
    }

    /// Answers [`Event::Writing`].
    pub fn let_write(&mut self) {
        // If it has ended, `next` says so.
        let _ = self.input.as_mut().map(|input| writeln!(input));
    }

    /// Asks it to stop and clean up.
    pub fn stop(&mut self) {
        self.input = None;
    }

    /// `Disconnected` means that the process has ended.
    pub fn next(&mut self, patience: Duration) -> Result<News, RecvTimeoutError> {
        loop {
            match self.messages.recv_timeout(if self.has_ended { LAST_WORDS } else { patience }) {
                Ok(Message::News(news)) => return Ok(news),
                Ok(Message::EventsEnded) => self.has_ended = true,
                Err(_) if self.has_ended => return Err(RecvTimeoutError::Disconnected),
                Err(silence) => return Err(silence),
            }
        }
    }
}

fn command(app: &App) -> io::Result<Command> {
    let mut command = own_command("rowferry")?;
    command.args(app.frontend.child_arguments).current_dir(app.home.work());
    command.env_clear().env("HOME", app.home.work()).env("AWS_EC2_METADATA_DISABLED", "true");
    let passed = INHERITED.into_iter().chain(app.settings.allowed.variables.iter().map(String::as_str));
    command.envs(passed.filter_map(|name| Some((name, std::env::var_os(name)?))));
    Ok(command)
}

fn relay(
    pipe: PipeReader,
    most_bytes: u64,
    sender: &SyncSender<Message>,
    parse: impl Fn(&[u8]) -> Option<News>,
) {
    let (mut pipe, mut line) = (BufReader::new(pipe), Vec::new());
    while pipe.by_ref().take(most_bytes).read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
        if parse(&line).is_some_and(|news| sender.send(Message::News(news)).is_err()) {
            return;
        }
        line.clear();
    }
}

pub fn crashed() -> Ending {
    Ending::lost("the run's process ended without a result")
}

/// Carries out an order that writes nothing, for a caller who waits.
pub fn ask(app: &App, order: impl FnOnce() -> Result<Order>) -> problem::Result<Ending> {
    static OPEN: AtomicUsize = AtomicUsize::new(0);
    let is_admitted = OPEN.fetch_add(1, Ordering::SeqCst) < MOST_QUESTIONS;
    let answer = is_admitted.then(|| order().and_then(|order| answer(Execution::start(app, &order)?)));
    OPEN.fetch_sub(1, Ordering::SeqCst);
    let busy = || Problem::new(StatusCode::TOO_MANY_REQUESTS, "too many tests and plans are under way");
    Ok(answer.ok_or_else(busy)?.unwrap_or_else(|error| Ending::failed(&error)))
}

fn answer(mut execution: Execution) -> Result<Ending> {
    let deadline = Instant::now() + ANSWER_TIME;
    while let Some(left) = deadline.checked_duration_since(Instant::now()) {
        match execution.next(left) {
            Ok(News::Event(Event::Ended(ending))) => return Ok(ending),
            Err(RecvTimeoutError::Disconnected) => return Ok(crashed()),
            _ => {}
        }
    }
    Err(Error::connection("there was no answer within two minutes"))
}
