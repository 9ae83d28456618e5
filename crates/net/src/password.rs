//! A password that a command prints. Nothing that it prints, on either stream, is ever shown.

use std::io::{ErrorKind, Read};
use std::process::Stdio;
use std::time::{Duration, Instant};

use rowferry_core::{Cancel, Error, Result};
use rowferry_local::Program;
use rowferry_local::platform::{channel_to_child, shell_command};

const MOST_BYTES: usize = 64 << 10;

pub fn run(script: &str, timeout: Duration, cancel: &Cancel) -> Result<String> {
    let start = || {
        let (ours, theirs) = channel_to_child()?;
        ours.set_nonblocking(true)?;
        let mut command = shell_command(script);
        command.stdin(Stdio::null()).stdout(theirs).stderr(Stdio::null());
        Ok((Program::start(command)?, ours))
    };
    let (mut program, output) = start().map_err(|cause| Error::io("run the password command", cause))?;
    let (started_at, mut bytes) = (Instant::now(), Vec::new());
    // An agent that the command has started may keep the stream open, so its end is not waited for.
    let status = loop {
        let status = program.wait(Duration::from_millis(10));
        match (&output).take((MOST_BYTES + 1 - bytes.len()) as u64).read_to_end(&mut bytes) {
            Err(cause) if cause.kind() != ErrorKind::WouldBlock => {
                return Err(Error::io("read from the password command", cause));
            }
            _ if bytes.len() > MOST_BYTES => return Err(failed("printed more than 64 KiB")),
            _ => cancel.check()?,
        }
        match status {
            Some(status) => break status,
            None if started_at.elapsed() > timeout => {
                return Err(failed(&format!("did not end within the connect timeout of {timeout:?}")));
            }
            None => {}
        }
    };
    if !status.success() {
        return Err(failed(&format!("failed ({status})")));
    }
    let text = String::from_utf8(bytes).map_err(|_| failed("printed text that is not UTF-8"))?;
    match text.trim_end_matches(['\r', '\n']) {
        "" => Err(failed("printed nothing")),
        password if password.contains(['\n', '\0']) => Err(failed("printed more than one line of text")),
        password => Ok(password.to_owned()),
    }
}

fn failed(how: &str) -> Error {
    Error::usage(format!("the password command {how}")).with_hint(
        "its output is never shown, so try it in a shell; it must print just the password, without prompting",
    )
}
