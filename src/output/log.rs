//! Sends the log events of every crate to the console and to the log file.

use std::fmt::{Debug, Write as _};
use std::fs::{File, OpenOptions};
use std::io::Write as _;
use std::path::Path;
use std::sync::Arc;

use indicatif::ProgressBar;
use rowferry_core::{Error, Result};
use rowferry_local::platform::Opening;
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::Stream;
use super::progress::Meter;

#[derive(Clone, Copy)]
pub enum Style {
    /// The message alone, or after a word such as "warning:".
    Plain,
    /// `yyyy-MM-dd HH:mm:ss,SSS LEVEL origin message`, in local time.
    Stamped,
}

#[derive(Clone)]
pub struct Log {
    stream: Stream,
    style: Style,
    level: LevelFilter,
    file: Option<Arc<File>>,
    /// Drawn only once a [`Meter`] has something to show; lines go above it.
    bar: ProgressBar,
}

impl Log {
    pub fn new(stream: Stream, style: Style, level: LevelFilter) -> Self {
        Self { stream, style, level, file: None, bar: ProgressBar::hidden() }
    }

    /// Also appends every line to this file, which is private to its owner if it is new.
    pub fn add_file(&mut self, path: &Path) -> Result<()> {
        let opened = OpenOptions::new().append(true).create(true).private().open(path);
        let name = path.to_string_lossy();
        let failed = |cause| Error::io(format!("open the log file {}", crate::secrets::shown(&name)), cause);
        self.file = Some(Arc::new(opened.map_err(failed)?));
        Ok(())
    }

    /// Makes this the log of the whole process.
    pub fn install(&self) {
        let _ = tracing::subscriber::set_global_default(
            tracing_subscriber::registry().with(self.clone()).with(self.level),
        );
    }

    pub fn meter(&self) -> Meter {
        let draws_bar = matches!(self.style, Style::Plain) && self.level >= Level::INFO;
        Meter::new(draws_bar.then(|| self.bar.clone()))
    }

    /// Says why the run ended, whatever the level.
    pub fn failure(&self, error: &Error) {
        let stream = if self.level >= Level::ERROR { self.stream } else { Stream::Stderr };
        self.write(stream, Level::ERROR, "rowferry", &error.to_string());
    }

    /// Keeps in the file what the console got by another way.
    pub fn record(&self, text: &str) {
        self.append(Level::INFO, "rowferry", text);
    }

    fn write(&self, stream: Stream, level: Level, origin: &str, message: &str) {
        let line = format(self.style, level, origin, message);
        self.bar.suspend(|| stream.print(&line));
        self.append(level, origin, message);
    }

    fn append(&self, level: Level, origin: &str, message: &str) {
        if let Some(mut file) = self.file.as_deref() {
            // A full disk under the log is no reason to fail a copy.
            let _ = file.write_all(format(Style::Stamped, level, origin, message).as_bytes());
        }
    }
}

impl<S: Subscriber> Layer<S> for Log {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let origin = event.metadata().target().split("::").next().unwrap_or_default();
        // A library may log addresses, headers or rows.
        if !origin.starts_with("rowferry") {
            return;
        }
        let mut message = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            let _ = match field.name() {
                "message" => write!(message, "{value:?}"),
                name => write!(message, " {name}={value:?}"),
            };
        });
        self.write(self.stream, *event.metadata().level(), origin, &message);
    }
}

fn format(style: Style, level: Level, origin: &str, message: &str) -> String {
    match (style, level) {
        (Style::Plain, Level::INFO) => message.to_owned(),
        (Style::Plain, Level::WARN) => format!("warning: {message}"),
        (Style::Plain, _) => format!("{}: {message}", level.as_str().to_ascii_lowercase()),
        (Style::Stamped, _) => {
            let now = chrono::Local::now().format("%Y-%m-%d %H:%M:%S,%3f").to_string();
            message.lines().map(|line| format!("{now} {:<5} {origin} {line}\n", level.as_str())).collect()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_stamped_line_has_time_level_and_origin() {
        let text = format(Style::Stamped, Level::WARN, "rowferry", "first\nsecond");
        let shape = text.replace(|character: char| character.is_ascii_digit(), "0");
        let start = "0000-00-00 00:00:00,000 WARN  rowferry";
        assert_eq!(shape, format!("{start} first\n{start} second\n"));
    }
}
