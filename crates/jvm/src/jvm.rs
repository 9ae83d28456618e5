//! The Java process. Nothing but paths is in its arguments; URLs and logins go through its pipes.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use rowferry_core::{Error, Result};
use rowferry_local::Program;
use rowferry_local::platform::{Duplex, channel_to_child, create_named_pipe, private_temporary_folder};

use crate::class_path;
use crate::frame::Frame;

/// Built from `bridge/` by `scripts/bridge`, so that neither building nor running Rowferry needs a JDK.
const JAR: &[u8] = include_bytes!("../bridge/bridge.jar");
/// A small young generation keeps the process small; the heap still grows for a large row.
const OPTIONS: [&str; 5] = [
    "-XX:+UseSerialGC",
    "-Xms48m",
    "-Xmn24m",
    "-XX:-UsePerfData",
    "-Dderby.stream.error.field=java.lang.System.err",
];
const OPEN: u8 = 0;
const CANCEL: u8 = 1;
const PATIENCE: Duration = Duration::from_secs(120);
/// All that is committed is on disk by then, so a driver that is stuck may be killed.
const ENDING: Duration = Duration::from_secs(15);

/// By class path.
static RUNNING: Mutex<Vec<(Vec<PathBuf>, Weak<Jvm>)>> = Mutex::new(Vec::new());

pub struct Jvm {
    program: Mutex<Program>,
    control: Mutex<Duplex>,
    next_session: AtomicI64,
}

impl Jvm {
    pub fn shared(class_path_option: Option<&str>) -> Result<Arc<Self>> {
        let entries = class_path::entries(class_path_option)?;
        let mut running = RUNNING.lock();
        running.retain(|(_, jvm)| jvm.strong_count() > 0);
        let same = running.iter().filter(|(own, _)| *own == entries).filter_map(|(_, jvm)| jvm.upgrade());
        if let Some(jvm) = same.into_iter().find(|jvm| jvm.program.lock().wait(Duration::ZERO).is_none()) {
            return Ok(jvm);
        }
        let jvm = Arc::new(Self::start(&entries)?);
        running.push((entries, Arc::downgrade(&jvm)));
        Ok(jvm)
    }

    fn start(entries: &[PathBuf]) -> Result<Self> {
        let java = class_path::java();
        let prepare = || {
            // The process keeps the jar open, so it can go once that has started.
            let folder = private_temporary_folder()?;
            let jar = folder.path().join("bridge.jar");
            fs::write(&jar, JAR)?;
            let class_path =
                std::env::join_paths([&jar].into_iter().chain(entries)).map_err(io::Error::other)?;
            let ((control, theirs), log) = (channel_to_child()?, File::create(folder.path().join("log"))?);
            control.set_read_timeout(Some(PATIENCE))?;
            let mut command = Command::new(&java);
            command.args(OPTIONS).arg("-cp").arg(class_path).arg("rowferry.Bridge");
            command.stdin(theirs).stdout(log.try_clone()?).stderr(log);
            Ok((folder, command, control))
        };
        let (folder, command, mut control) =
            prepare().map_err(|cause| Error::io("prepare to run Java", cause))?;
        let install = "a JDBC driver needs Java 8 or later: install a runtime (default-jre-headless on Debian), \
            and put java on PATH or set JAVA_HOME";
        let program = Program::start(command).map_err(|cause| {
            Error::usage(format!("cannot run {}: {cause}", java.display())).with_hint(install)
        })?;
        if control.read_exact(&mut [0]).is_err() {
            let log = fs::read_to_string(folder.path().join("log")).unwrap_or_default();
            // Java repeats the options that it finds in the environment, which may hold a secret.
            let lines: Vec<&str> = log.lines().filter(|line| !line.contains("Picked up")).take(3).collect();
            let message = format!("{} did not start: {}", java.display(), lines.join(" "));
            return Err(Error::usage(message).with_hint(install));
        }
        Ok(Self {
            program: Mutex::new(program),
            control: Mutex::new(control),
            next_session: AtomicI64::new(0),
        })
    }

    /// A new session's number, and its pipes for requests and for replies.
    pub(super) fn open_session(&self) -> io::Result<(i64, File, File)> {
        let (number, folder) =
            (self.next_session.fetch_add(1, Ordering::Relaxed), private_temporary_folder()?);
        let [requests, replies] = ["requests", "replies"].map(|name| folder.path().join(name));
        // While each is held open both ways, neither side waits for the other to open it.
        let _held = [hold_pipe(&requests)?, hold_pipe(&replies)?];
        let ours = (number, File::options().write(true).open(&requests)?, File::open(&replies)?);
        let mut order = Frame::of_kind(OPEN).number(number).text(requests.to_str()).text(replies.to_str());
        let mut control = self.control.lock();
        control.write_all(order.sealed().map_err(io::Error::other)?)?;
        control.read_exact(&mut [0])?;
        Ok(ours)
    }

    /// Has the driver stop its statement, and the session refuse further ones.
    pub(super) fn cancel(&self, session: i64) {
        if let Ok(order) = Frame::of_kind(CANCEL).number(session).sealed() {
            let _ = self.control.lock().write_all(order);
        }
    }

    /// Why a session's pipe has closed.
    pub(super) fn lost(&self) -> Error {
        match self.program.lock().wait(Duration::from_millis(200)) {
            Some(status) => Error::connection(format!("the Java process has ended ({status})")),
            None => Error::connection("the Java process has dropped the connection")
                .with_hint("if a row is very large, give Java more memory, as with JAVA_TOOL_OPTIONS=-Xmx8g"),
        }
    }
}

impl Drop for Jvm {
    /// An embedded database closes as the process ends.
    fn drop(&mut self) {
        let _ = self.control.get_mut().shutdown(Shutdown::Both);
        self.program.get_mut().wait(ENDING);
    }
}

fn hold_pipe(path: &Path) -> io::Result<File> {
    create_named_pipe(path)?;
    File::options().read(true).write(true).open(path)
}
