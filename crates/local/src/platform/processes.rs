//! Starting and stopping programs, and being stopped.

use std::fs::{self, File};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};

use rowferry_core::{Error, Result};
use rustix::process::{self, Pid, Signal};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

use super::Positioned;

/// Between the entries of `PATH` or of a class path.
pub const PATH_LIST_SEPARATOR: &str = ":";

pub fn shell_command(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", "--", script]);
    command
}

/// Starts this very program again, under that name.
pub fn own_command(name: &str) -> io::Result<Command> {
    // This path stays right when an upgrade replaces the file.
    let own = Path::new("/proc/self/exe");
    let mut command = Command::new(if own.exists() { own.to_owned() } else { std::env::current_exe()? });
    command.arg0(name);
    Ok(command)
}

/// In a session of its own it has no terminal to prompt on, and Ctrl-C leaves it running for our cleaning up.
/// On Linux it also dies with the thread that starts it.
#[allow(unsafe_code)]
pub(crate) fn detach(command: &mut Command) {
    let parent = process::getpid();
    let in_child = move || {
        process::setsid()?;
        #[cfg(target_os = "linux")]
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        if process::getppid() == Some(parent) { Ok(()) } else { Err(io::ErrorKind::BrokenPipe.into()) }
    };
    // SAFETY: between fork and exec the closure only makes system calls; it neither allocates nor locks.
    unsafe { command.pre_exec(in_child) };
}

/// Kills a [detached](detach) child, with whatever it has started.
pub(crate) fn kill_group(child: &Child) {
    let _ = process::kill_process_group(Pid::from_child(child), Signal::KILL);
}

/// Has that process's [`on_stop_signal`] called.
pub fn ask_to_stop(process_id: u32) -> io::Result<()> {
    let id = process_id.try_into().ok().and_then(Pid::from_raw).ok_or(io::ErrorKind::InvalidInput)?;
    Ok(process::kill_process(id, Signal::TERM)?)
}

pub fn ask_self_to_stop() {
    let _ = signal_hook::low_level::raise(SIGTERM);
}

/// Calls `notify` on a thread of its own for each signal that asks us to stop, for as long as the process lives.
pub fn on_stop_signal(notify: impl Fn() + Send + 'static) -> Result<()> {
    // A write past the limit on a file's size is then an error like a full disk, and not the end of the process.
    let wanted = [SIGINT, SIGTERM, SIGHUP, SIGXFSZ].into_iter().filter(|&signal| !is_ignored(signal));
    let mut signals = Signals::new(wanted).map_err(|cause| Error::io("listen for signals", cause))?;
    crate::spawn("signals", move || {
        signals.forever().filter(|&signal| signal != SIGXFSZ).for_each(|_| notify())
    })
}

/// A parent such as `nohup` ignores a signal on our behalf, and a handler would undo that.
#[allow(unsafe_code)]
fn is_ignored(signal: libc::c_int) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Replaces the memory that `ps` shows: our arguments, each ending in NUL. `title` may differ from them only by
/// asterisks. `None` if it could not be done; only Linux says where that memory is.
pub fn overwrite_title(title: &[u8]) -> Option<()> {
    if !cfg!(target_os = "linux") {
        return None;
    }
    // Field 49 of proc_pid_stat(5); field 2 is the program's name, in brackets, and may hold blanks.
    let status = fs::read_to_string("/proc/self/stat").ok()?;
    let end: u64 = status.rsplit_once(')')?.1.split_whitespace().nth(49 - 3)?.parse().ok()?;
    // Counted from the end, because a dynamic loader that was run by name keeps its own arguments in front.
    let start = end.checked_sub(title.len() as u64)?;
    let memory = File::options().read(true).write(true).open("/proc/self/mem").ok()?;
    let mut present = vec![0; title.len()];
    memory.read_exact_at(&mut present, start).ok()?;
    let is_the_title = present.iter().zip(title).all(|(old, new)| old == new || *new == b'*');
    is_the_title.then(|| memory.write_all_at(title, start).ok())?
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
