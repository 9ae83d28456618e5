//! Sends commands that write, by themselves or in a transaction.

use std::time::Duration;

use mongodb::ClientSession;
use mongodb::bson::{Document, RawDocumentBuf, deserialize_from_document};
use mongodb::options::{ReadPreference, WriteConcern};
use rowferry_core::{Cancel, Error, Result};
use tokio::task::JoinHandle;

use super::chunk::Reply;
use crate::error;
use crate::runtime::{Driven, Patience, RUNTIME, wait};
use crate::server::{Server, to_raw};

/// How long a write that is under way is waited for once the run has ended.
const GRACE: Duration = Duration::from_secs(10);

fn finish<T>(server: &Server, work: impl IntoFuture<Output = mongodb::error::Result<T>>) -> Result<T> {
    let patience = Patience { in_all: server.facts.inactivity_timeout, after_cancel: GRACE };
    wait(&server.cancel, patience, work)?.map_err(error::of_driver)
}

/// A command that runs while its sender goes on. Dropping it waits, lest it arrive after the clean-up.
pub struct InFlight(JoinHandle<mongodb::error::Result<RawDocumentBuf>>);

impl InFlight {
    pub fn start(server: &Server, mut command: RawDocumentBuf) -> Result<Self> {
        server.cancel.check()?;
        command.append(mongodb::bson::raw::cstr!("writeConcern"), to_raw(&server.facts.write_concern)?);
        let database = server.database.clone();
        Ok(Self(RUNTIME.spawn(async move { database.run_raw_command(command).as_raw().await })))
    }

    pub fn finish(mut self, server: &Server) -> Result<RawDocumentBuf> {
        let outcome = finish(server, async { (&mut self.0).await.map_err(std::io::Error::other)? });
        self.0.abort();
        outcome
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        if !self.0.is_finished() {
            drop(wait(
                &Cancel::default(),
                Patience { in_all: Some(GRACE), ..Patience::default() },
                &mut self.0,
            ));
        }
    }
}

/// Sends each command by itself, or into a transaction once one is begun. Dropping it rolls that back.
pub struct Channel {
    pub server: Server,
    session: Option<Driven<ClientSession>>,
    is_in_transaction: bool,
}

impl Channel {
    pub fn new(server: &Server) -> Self {
        Self { server: server.clone(), session: None, is_in_transaction: false }
    }

    pub fn is_in_transaction(&self) -> bool {
        self.is_in_transaction
    }

    /// The session in which its transactions run.
    pub fn session(&mut self) -> Result<&mut ClientSession> {
        let session = match self.session.take() {
            Some(session) => session,
            None => Driven::new(self.server.wait(self.server.database.client().start_session())?),
        };
        Ok(self.session.insert(session))
    }

    /// Does nothing if one is open, or if the server has no transactions.
    pub fn begin(&mut self) -> Result<()> {
        if self.is_in_transaction || !self.server.facts.is_replicated {
            return Ok(());
        }
        let server = self.server.clone();
        let concern = deserialize_from_document::<WriteConcern>(server.facts.write_concern.clone()).ok();
        let start = self.session()?.start_transaction().selection_criteria(ReadPreference::Primary.into());
        server.wait(start.write_concern(concern.unwrap_or_else(WriteConcern::majority)))?;
        self.is_in_transaction = true;
        Ok(())
    }

    pub fn send(&mut self, command: RawDocumentBuf) -> Result<RawDocumentBuf> {
        match self.session.as_mut().filter(|_| self.is_in_transaction) {
            Some(session) => {
                self.server.cancel.check()?;
                finish(
                    &self.server,
                    self.server.database.run_raw_command(command).session(&mut **session).as_raw(),
                )
            }
            None => InFlight::start(&self.server, command)?.finish(&self.server),
        }
    }

    /// Runs a command that reads, and sees what the transaction has written.
    pub fn ask(&mut self, command: RawDocumentBuf) -> Result<RawDocumentBuf> {
        match self.is_in_transaction {
            true => self.send(command),
            false => self.server.wait(self.server.database.run_raw_command(command).as_raw()),
        }
    }

    /// Runs a command of our own, and returns how many documents it has touched.
    pub fn run(&mut self, command: &Document) -> Result<u64> {
        let reply = self.send(to_raw(command)?)?;
        let Reply { count, refusals, .. } = Reply::read(&reply)?;
        refusals.into_iter().next().map_or(Ok(count), |(_, error, _)| Err::<_, Error>(error))
    }

    pub fn commit(&mut self) -> Result<()> {
        let Some(session) = self.session.as_mut().filter(|_| self.is_in_transaction) else { return Ok(()) };
        self.server.cancel.check()?;
        self.is_in_transaction = false;
        finish(&self.server, session.commit_transaction())
    }

    /// It cannot fail: the server ends a transaction that it hears no more of.
    pub fn roll_back(&mut self) {
        if let Some(session) = self.session.as_mut().filter(|_| std::mem::take(&mut self.is_in_transaction)) {
            let patience = Patience { in_all: Some(GRACE), ..Patience::default() };
            drop(wait(&Cancel::default(), patience, session.abort_transaction()));
        }
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.roll_back();
    }
}
