//! A server that belongs to one test, which may therefore restart or reconfigure it.

use std::collections::HashMap;
use std::process::Command;
use std::sync::Arc;

use tempfile::TempDir;

use crate::suite::repository;
use crate::{Engine, Store};

/// Stopped when dropped.
pub struct PrivateServer {
    engine: Engine,
    /// Absent for an engine that has no server.
    folder: Option<TempDir>,
    settings: Arc<HashMap<String, String>>,
}

impl PrivateServer {
    pub fn start(engine: Engine) -> Self {
        // The path of a Unix socket holds little more than 100 bytes.
        let folder =
            engine.setting("").map(|_| TempDir::with_prefix_in("rowferry-", "/tmp").expect("a folder"));
        let mut server = Self { engine, folder, settings: Arc::default() };
        if let Some(folder) = &server.folder {
            server.run("start");
            let mut shell = Command::new("bash");
            let variables = shell
                .env_clear()
                .args(["-c", "source \"$0\"/env && /usr/bin/env"])
                .arg(folder.path())
                .output();
            let variables =
                String::from_utf8(variables.expect("bash starts").stdout).expect("settings in UTF-8");
            let pairs = variables.lines().filter_map(|line| line.split_once('='));
            server.settings =
                Arc::new(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect());
        }
        server
    }

    /// It must be dropped before the server is.
    pub fn store(&self) -> Store {
        Store::with_settings(self.engine, Arc::clone(&self.settings))
    }

    /// Shuts it down in good order, and returns once it answers again.
    pub fn restart(&self) {
        self.run("restart");
    }

    /// Ends it without warning, and returns once it has recovered.
    pub fn crash(&self) {
        self.run("crash");
    }

    fn run(&self, action: &str) {
        let Some(folder) = &self.folder else { return };
        let mut command = Command::new(repository().join("scripts/servers"));
        let output =
            command.arg(action).arg(folder.path()).arg(self.engine.name().replace('_', "-")).output();
        let output = output.expect("the script starts");
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.success() || std::thread::panicking(),
            "cannot {action} the server: {complaint}"
        );
    }
}

impl Drop for PrivateServer {
    fn drop(&mut self) {
        self.run("stop");
    }
}
