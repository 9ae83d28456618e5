//! Turns the driver's and the server's errors into ours.

use mongodb::error::{ErrorKind as Theirs, TRANSIENT_TRANSACTION_ERROR, WriteFailure};
use rowferry_core::{Error, ErrorKind};

use crate::bson::Raw;

pub mod code {
    pub const UNAUTHORIZED: i64 = 13;
    pub const NAMESPACE_NOT_FOUND: i64 = 26;
    pub const TIME_LIMIT: i64 = 50;
    pub const INVALID_OPTIONS: i64 = 72;
    pub const CAPPED_POSITION_LOST: i64 = 136;
    pub const SNAPSHOT_TOO_OLD: i64 = 239;
    pub const SNAPSHOT_UNAVAILABLE: i64 = 246;
    pub const HISTORY_LOST: i64 = 286;
    pub const DUPLICATE_KEY: i64 = 11000;
    pub const OUT_OF_DISK_SPACE: i64 = 14031;
}

/// The server is away, shutting down or no longer the primary, or has forgotten our cursor.
const CONNECTION_CODES: [i64; 15] =
    [6, 7, 43, 63, 89, 91, 133, 134, 189, 9001, 10107, 11600, 11602, 13435, 13436];
/// A lock was not had in time, or another writer got in the way.
const CONFLICT_CODES: [i64; 5] = [24, 112, 251, 262, 290];

pub fn has_code(error: &Error, codes: &[i64]) -> bool {
    error.code().and_then(|code| code.parse().ok()).is_some_and(|code| codes.contains(&code))
}

pub fn of_driver(error: mongodb::error::Error) -> Error {
    let ours = match &*error.kind {
        Theirs::Command(failure) => of_server(failure.code.into(), &failure.message),
        Theirs::Write(WriteFailure::WriteConcernError(failure)) => of_server(failure.code.into(), &failure.message),
        Theirs::Authentication { message, .. } => Error::usage(format!("cannot log in: {message}"))
            .with_hint("check the user and the password, and add ?authSource=admin if the user is kept there"),
        Theirs::ServerSelection { message, .. } => {
            Error::connection(format!("cannot connect: {}", first_cause(message))).with_hint(
                "check the host and the port; if the set's members go by other names here, add directConnection=true",
            )
        }
        kind @ (Theirs::Io(_) | Theirs::ConnectionPoolCleared { .. } | Theirs::DnsResolve { .. }) => {
            Error::connection(format!("the connection failed: {kind}"))
        }
        Theirs::InvalidArgument { message, .. } | Theirs::InvalidTlsConfig { message, .. } => Error::usage(message),
        kind => Error::server(kind.to_string()),
    };
    let is_conflict = error.contains_label(TRANSIENT_TRANSACTION_ERROR) && !ours.is_transient();
    if is_conflict { ours.with_kind(ErrorKind::Conflict) } else { ours }
}

/// The driver describes every server that it knows, and the cause is somewhere in there.
fn first_cause(message: &str) -> &str {
    match message.split_once("Error: Kind: ") {
        Some((_, cause)) => cause.split(", labels:").next().unwrap_or(cause),
        None => message,
    }
}

/// One entry of a reply's `writeErrors`, or its `writeConcernError`.
pub fn of_entry(entry: Raw<'_>) -> Error {
    let message = entry.get("errmsg").and_then(Raw::text).unwrap_or_default();
    of_server(entry.get("code").and_then(Raw::integer).unwrap_or(0), &String::from_utf8_lossy(message))
}

fn of_server(code: i64, message: &str) -> Error {
    let kind = match code {
        _ if CONNECTION_CODES.contains(&code) => ErrorKind::Connection,
        _ if CONFLICT_CODES.contains(&code) => ErrorKind::Conflict,
        _ => ErrorKind::Server,
    };
    // A refusal for want of rights quotes the whole command, with its documents.
    let message = match message.split_once(" to execute command {") {
        Some((refusal, command)) => {
            format!("{refusal} to run {}", command.split(',').next().unwrap_or_default().trim())
        }
        None => message.to_owned(),
    };
    let error = Error::new(kind, message).with_code(code.to_string());
    if code == code::OUT_OF_DISK_SPACE { error.with_hint("make room on the server's disk") } else { error }
}
