//! One session's requests and replies. A request is sent only when the last is answered, so sending never blocks.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rowferry_core::{Cancel, CancelHook, Error, Result};
use rowferry_local::platform::{Direction, is_ready};

use crate::Failure;
use crate::frame::{Cells, Frame, garbled};
use crate::jvm::Jvm;

/// As in `Outgoing.java`.
const DONE: u8 = 0;
const ROWS: u8 = 1;

const BETWEEN_CHECKS: Duration = Duration::from_millis(50);
const KEPT_BYTES: usize = 1 << 20;
/// An embedded database rolls back and writes its files as it closes.
const CLOSING: Duration = Duration::from_secs(600);
/// Not every driver can stop a statement.
const CLOSING_WHEN_BUSY: Duration = Duration::from_secs(3);

pub struct Channel {
    jvm: Arc<Jvm>,
    session: i64,
    requests: Option<File>,
    replies: File,
    frame: Vec<u8>,
    /// Whether a request has yet to be answered in full.
    is_busy: bool,
    /// How long it may take to close when it is not busy.
    closing: Duration,
    pub cancel: Cancel,
    _hook: CancelHook,
}

impl Channel {
    pub fn open(jvm: &Arc<Jvm>, patience: Option<Duration>, cancel: &Cancel) -> Result<Self> {
        let (session, requests, replies) = jvm.open_session().map_err(|cause| match cause.kind() {
            ErrorKind::BrokenPipe | ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset => jvm.lost(),
            _ => Error::io("open pipes to the Java process", cause),
        })?;
        let weak = Arc::downgrade(jvm);
        let hook = cancel.on_cancel(move || weak.upgrade().iter().for_each(|jvm| jvm.cancel(session)));
        Ok(Self {
            jvm: Arc::clone(jvm),
            session,
            requests: Some(requests),
            replies,
            frame: Vec::new(),
            is_busy: false,
            closing: patience.unwrap_or(CLOSING).clamp(CLOSING_WHEN_BUSY, CLOSING),
            cancel: cancel.clone(),
            _hook: hook,
        })
    }

    pub fn send(&mut self, frame: &mut Frame) -> Result<()> {
        self.cancel.check()?;
        let requests = self.requests.as_mut().filter(|_| !self.is_busy);
        let requests = requests.ok_or_else(|| Error::connection("the connection was given up"))?;
        requests.write_all(frame.sealed()?).map_err(|_| self.jvm.lost())?;
        self.is_busy = true;
        Ok(())
    }

    /// Waits for the answer, and hands over the frames of rows that come before it.
    pub fn receive(
        &mut self,
        patience: Option<Duration>,
        mut take_rows: impl FnMut(Cells<'_>) -> Result<()>,
    ) -> Result<Result<Cells<'_>, Failure>> {
        let kind = loop {
            match self.read_frame(patience)? {
                ROWS => take_rows(Cells(&self.frame))?,
                kind => break kind,
            }
        };
        self.is_busy = false;
        let mut cells = Cells(&self.frame);
        if kind == DONE {
            return Ok(Ok(cells));
        }
        self.cancel.check()?;
        let (state, message) = (cells.text()?.unwrap_or_default(), cells.text()?.unwrap_or_default());
        Ok(Err(Failure { state, message, number: cells.number()?, row: cells.number()?.try_into().ok() }))
    }

    /// Whether a frame has begun to arrive within that time.
    pub fn hears(&self, patience: Option<Duration>) -> Result<bool> {
        let started_at = Instant::now();
        self.cancel.check()?;
        while !self.has_input() {
            self.cancel.check()?;
            if patience.is_some_and(|patience| started_at.elapsed() > patience) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn read_frame(&mut self, patience: Option<Duration>) -> Result<u8> {
        if !self.hears(patience)? {
            return Err(Error::connection(format!(
                "the driver has been silent for {:?}",
                patience.unwrap_or_default()
            )));
        }
        let mut header = [0; 5];
        self.replies.read_exact(&mut header).map_err(|_| self.jvm.lost())?;
        let [length @ .., kind] = header;
        let length = (u32::from_be_bytes(length) as usize).checked_sub(1).ok_or_else(garbled)?;
        self.frame.resize(length, 0);
        self.frame.shrink_to(KEPT_BYTES);
        self.replies.read_exact(&mut self.frame).map_err(|_| self.jvm.lost())?;
        Ok(kind)
    }

    fn has_input(&self) -> bool {
        is_ready(&self.replies, Direction::Read, BETWEEN_CHECKS).unwrap_or(false)
    }
}

impl Drop for Channel {
    /// The session closes its pipe only when it has rolled back and disconnected.
    fn drop(&mut self) {
        if self.is_busy {
            self.jvm.cancel(self.session);
        }
        self.requests = None;
        let (started_at, patience) =
            (Instant::now(), if self.is_busy { CLOSING_WHEN_BUSY } else { self.closing });
        while started_at.elapsed() < patience {
            if self.has_input() && matches!(self.replies.read(&mut [0; 1 << 14]), Ok(0) | Err(_)) {
                break;
            }
        }
    }
}
