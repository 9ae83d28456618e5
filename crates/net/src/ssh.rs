//! A connection carried by the system's `ssh -W`, over a pair of sockets that no other process can reach.

use std::fs::File;
use std::process::Command;
use std::time::Duration;

use rowferry_core::{Error, Result, Tunnel};
use rowferry_local::Program;
use rowferry_local::platform::{Duplex, Positioned, channel_to_child};

use crate::Address;

/// How long `ssh` gets to pass our last bytes on, or to say why it is ending.
const GRACE: Duration = Duration::from_millis(300);
const MOST_SHOWN_BYTES: u64 = 2000;
const MISSED_PROBES: u64 = 3;

pub struct Ssh {
    pub destination: String,
    program: Program,
    messages: File,
}

impl Ssh {
    pub fn start(tunnel: &Tunnel, address: &Address, inactivity: Option<Duration>) -> Result<(Self, Duplex)> {
        let (host, port) = split_destination(&tunnel.destination)?;
        let mut command = Command::new("ssh");
        // The first value of an option counts. A master that we started would stay behind.
        command.args(["-o", "BatchMode=yes", "-o", "ControlMaster=no"]).env("SSH_ASKPASS_REQUIRE", "never");
        command.args(port.into_iter().flat_map(|port| ["-p".to_owned(), port.to_string()]));
        command.arg("-W").arg(address.to_string()).args(&tunnel.arguments);
        if let Some(limit) = inactivity {
            let interval = (limit.as_secs() / MISSED_PROBES).clamp(10, 30);
            command.arg(format!("-oServerAliveInterval={interval}"));
            command.arg(format!(
                "-oServerAliveCountMax={}",
                (limit.as_secs() / interval).clamp(MISSED_PROBES, 1 << 20)
            ));
        }
        command.args(["--", &host]);
        let start = || {
            let ((ours, theirs), messages) = (channel_to_child()?, tempfile::tempfile()?);
            command.stdin(theirs.try_clone()?).stdout(theirs);
            command.stderr(messages.try_clone()?);
            let program = Program::start(command)?;
            Ok((Self { destination: tunnel.destination.clone(), program, messages }, ours))
        };
        start()
            .map_err(|cause| Error::io("run ssh", cause).with_hint("a tunnel needs OpenSSH's client on PATH"))
    }

    /// What `ssh` has reported, if it has failed or may be about to.
    pub fn complaint(&mut self) -> Option<String> {
        if self.program.wait(GRACE).is_some_and(|status| status.success()) {
            return None;
        }
        let length = self.messages.metadata().ok()?.len();
        let mut bytes = vec![0; length.min(MOST_SHOWN_BYTES) as usize];
        self.messages.read_exact_at(&mut bytes, length.saturating_sub(MOST_SHOWN_BYTES)).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let lines = text.split(char::is_control).map(|line| line.trim_matches(['@', ' ']));
        let lines: Vec<&str> = lines.filter(|line| !line.is_empty()).collect();
        (!lines.is_empty()).then(|| lines.join("; "))
    }
}

/// By now its socket has been shut.
impl Drop for Ssh {
    fn drop(&mut self) {
        self.program.wait(GRACE);
    }
}

/// `[user@]host[:port]` as `ssh` wants it. An IPv6 address needs brackets only before a port.
fn split_destination(destination: &str) -> Result<(String, Option<u16>)> {
    // It is not quoted, since it may hold a password by mistake.
    let invalid = || {
        Error::usage("the SSH destination is not of the form [user@]host[:port]")
            .with_hint("options for ssh go in --ssh-option")
    };
    let written = destination.strip_prefix("ssh://").unwrap_or(destination);
    let (user, place) = written.rsplit_once('@').map_or((None, written), |(user, place)| (Some(user), place));
    let (host, port) = match place.rsplit_once(':') {
        Some((host, port)) if host.ends_with(']') || !host.contains(':') => {
            (host, Some(port.parse().map_err(|_| invalid())?))
        }
        _ => (place, None),
    };
    let host = host.trim_start_matches('[').trim_end_matches(']');
    // A ProxyCommand hands both to a shell.
    let is_name = |text: &str, also: &str| {
        !text.is_empty()
            && !text.starts_with('-')
            && text.chars().all(|character| character.is_alphanumeric() || also.contains(character))
    };
    if !is_name(host, "-_.:%+") || user.is_some_and(|user| !is_name(user, "-_.@+")) {
        return Err(invalid());
    }
    Ok((user.map_or(host.to_owned(), |user| format!("{user}@{host}")), port))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_destination_is_a_name_and_never_an_option() {
        for (written, host, port) in [
            ("bastion", "bastion", None),
            ("ann@corp@gate.example:2222", "ann@corp@gate.example", Some(2222)),
            ("ssh://ann@[::1]:22", "ann@::1", Some(22)),
            ("::1", "::1", None),
        ] {
            assert_eq!(split_destination(written).unwrap(), (host.to_owned(), port));
        }
        for written in ["", "-V", "ann@-V", "-l@gate", "a b", "gate:ssh", "ann:hunter2@gate", "$(x)"] {
            assert!(!split_destination(written).unwrap_err().to_string().contains("hunter2"), "{written}");
        }
    }
}
