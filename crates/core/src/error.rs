use std::fmt;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, as far as a caller can act on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    /// The request cannot be met as given: a wrong option, table, column or mode.
    Usage,
    /// A value or a file's content cannot be copied.
    Data,
    /// A server could not be reached, or the connection to it broke.
    Connection,
    /// Another session got in the way, as in a deadlock; the same work may well succeed later.
    Conflict,
    /// A server refused a statement; the connection is still usable.
    Server,
    /// A local file could not be read or written.
    Io,
    Cancelled,
}

/// What a hint asks the user to change, where a caller has more to say about that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Remedy {
    /// Which tables, columns or rows are copied, or under what names.
    Selection,
    /// What happens to the rows that the sink has.
    Mode,
}

/// One message for the user: the cause and, where there is one, the way out. Never holds a secret.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Details {
    kind: ErrorKind,
    message: String,
    hint: Option<String>,
    remedy: Option<Remedy>,
    code: Option<String>,
    subject: Option<usize>,
}

impl Error {
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            hint: None,
            remedy: None,
            code: None,
            subject: None,
        }))
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    pub fn data(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Data, message)
    }

    pub fn connection(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Connection, message)
    }

    pub fn server(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Server, message)
    }

    /// A failed file operation; `action` reads as in "cannot open orders.csv".
    pub fn io(action: impl fmt::Display, cause: std::io::Error) -> Self {
        Self::new(ErrorKind::Io, format!("cannot {action}: {cause}"))
    }

    pub fn cancelled() -> Self {
        Self::new(ErrorKind::Cancelled, "cancelled")
    }

    /// Adds the way out.
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Adds a way out that leaves something out, or renames it.
    pub fn with_selection_hint(self, hint: impl Into<String>) -> Self {
        self.with_hint(hint).with_remedy(Remedy::Selection)
    }

    /// Says what its hint asks for.
    pub fn with_remedy(mut self, remedy: Remedy) -> Self {
        self.0.remedy = Some(remedy);
        self
    }

    /// Adds the server's own code, such as an SQLSTATE.
    pub fn with_code(mut self, code: impl Into<String>) -> Self {
        self.0.code = Some(code.into());
        self
    }

    /// Says which of several tables it concerns, by position in the call that failed.
    pub fn about(mut self, position: usize) -> Self {
        self.0.subject = Some(position);
        self
    }

    pub fn subject(&self) -> Option<usize> {
        self.0.subject
    }

    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Whether trying again could help.
    pub fn is_transient(&self) -> bool {
        matches!(self.0.kind, ErrorKind::Connection | ErrorKind::Conflict)
    }

    /// Says where it happened, in front of the message.
    pub fn context(mut self, place: impl fmt::Display) -> Self {
        if self.0.kind != ErrorKind::Cancelled {
            self.0.message = format!("{place}: {}", self.0.message);
        }
        self
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    pub fn remedy(&self) -> Option<Remedy> {
        self.0.remedy
    }

    pub fn code(&self) -> Option<&str> {
        self.0.code.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.message)?;
        match &self.0.hint {
            Some(hint) => write!(formatter, "\nhint: {hint}"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Error {}
