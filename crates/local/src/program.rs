//! Another program that runs on our behalf, cannot prompt, and does not outlive us.

use std::io;
use std::process::{Child, Command, ExitStatus};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use rowferry_core::{Error, Result};

use crate::platform::{detach, kill_group};

/// Dropping it kills the program, with whatever that has started.
pub struct Program {
    child: Child,
    /// The system ties the program's life to the thread that started it, which therefore waits on this.
    _keeper: mpsc::Sender<()>,
}

impl Program {
    pub fn start(mut command: Command) -> io::Result<Self> {
        detach(&mut command);
        let ((keeper, dropped), (report, started)) = (mpsc::channel::<()>(), mpsc::channel());
        thread::Builder::new().name("keeper".into()).spawn(move || {
            let child = command.spawn();
            // It holds the program's ends of its streams.
            drop(command);
            let _ = report.send(child);
            let _ = dropped.recv();
        })?;
        Ok(Self { child: started.recv().map_err(io::Error::other)??, _keeper: keeper })
    }

    /// How it ended, if it does within that time.
    pub fn wait(&mut self, patience: Duration) -> Option<ExitStatus> {
        let started_at = Instant::now();
        loop {
            match self.child.try_wait() {
                Ok(None) if started_at.elapsed() < patience => thread::sleep(Duration::from_millis(2)),
                outcome => return outcome.ok().flatten(),
            }
        }
    }

    /// As dropping it, but also kills what a program that has ended left running.
    pub fn kill_group(self) {
        kill_group(&self.child);
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            kill_group(&self.child);
            let _ = self.child.wait();
        }
    }
}

/// Starts a thread that nothing waits for.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    let spawned = thread::Builder::new().name(name.to_owned()).spawn(work);
    spawned.map(drop).map_err(|cause| Error::io("start a thread", cause))
}
