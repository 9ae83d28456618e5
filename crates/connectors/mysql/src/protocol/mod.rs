//! The client side of MySQL's protocol. Rows are read in place, from the socket's own buffer.

mod dump;
mod login;
mod packet;
mod prepared;

use std::time::{Duration, Instant};

pub use packet::{Fields, Outgoing, malformed};
pub use prepared::{Definition, flag, wire_type};
use rowferry_core::{Error, ErrorKind, Result};
use rowferry_sql::Row;
pub use rowferry_sql::{text, unless_refused};

use self::packet::Packets;

const COM_QUIT: u8 = 0x01;
const COM_QUERY: u8 = 0x03;

const OK: u8 = 0x00;
const LOCAL_INFILE: u8 = 0xfb;
const END: u8 = 0xfe;
const ERROR: u8 = 0xff;

const IN_TRANSACTION: u16 = 1;
const AUTOCOMMIT: u16 = 2;

/// The name by which LOAD DATA LOCAL asks for our rows. No file is ever opened for a server.
pub const INFILE_NAME: &str = "rowferry-rows";
/// Small enough for any server's packet limit and for its processor's cache.
const INFILE_PACKET_BYTES: usize = 128 << 10;

/// The numbers of the server's errors that we act on.
pub mod code {
    /// A failed write to a file, a full disk, and a full table.
    pub const NO_ROOM: [&str; 4] = ["3", "1021", "1026", "1114"];
    pub const DATABASE_DENIED: &str = "1044";
    pub const ACCESS_DENIED: &str = "1045";
    pub const NO_DATABASE: &str = "1049";
    pub const ROW_TOO_LARGE: &str = "1118";
    pub const TABLE_DENIED: &str = "1142";
    pub const COLUMN_DENIED: &str = "1143";
    pub const NO_TABLE: &str = "1146";
    pub const LOCK_TIMEOUT: &str = "1205";
    pub const PRIVILEGE_DENIED: &str = "1227";
    pub const INTERRUPTED: &str = "1317";
}

pub const LOCK_HINT: &str = "another session holds a lock on the table; run again when it has ended";

pub struct Connection {
    packets: Packets,
    /// What KILL calls this connection.
    pub id: u32,
    /// The least time that a statement has taken.
    pub round_trip: Duration,
    /// As the last statement without a result has left it.
    pub commits_each_statement: bool,
}

/// How a statement ended.
#[derive(Default)]
pub struct Reply {
    pub rows: Vec<Row>,
    pub affected_rows: u64,
    pub warning_count: u16,
}

pub struct Warning {
    pub code: u16,
    pub message: String,
}

impl Outgoing {
    /// The start of a statement.
    pub fn statement(start: &str) -> Self {
        Self::command(COM_QUERY, start.as_bytes())
    }
}

impl Connection {
    pub fn run(&mut self, statement: &str) -> Result<Reply> {
        let started_at = Instant::now();
        self.start(&mut Outgoing::statement(statement))?;
        self.reply().inspect(|_| self.round_trip = self.round_trip.min(started_at.elapsed()))
    }

    pub fn query(&mut self, query: &str) -> Result<Vec<Row>> {
        Ok(self.run(query)?.rows)
    }

    /// Sends a command and does not wait for its reply.
    pub fn start(&mut self, command: &mut Outgoing) -> Result<()> {
        self.packets.send_command(command)
    }

    /// Runs LOAD DATA LOCAL up to its [`reply`](Self::reply), with `rows` for the file.
    pub fn start_load(&mut self, statement: &str, rows: &mut Outgoing, packet_limit: usize) -> Result<()> {
        self.start(&mut Outgoing::statement(statement))?;
        match self.packets.receive()? {
            [ERROR, rest @ ..] => Err(server_error(rest)),
            [LOCAL_INFILE, name @ ..] if name == INFILE_NAME.as_bytes() => {
                self.packets.send_file(rows, INFILE_PACKET_BYTES.min(packet_limit / 2))
            }
            _ => Err(malformed()),
        }
    }

    pub fn reply(&mut self) -> Result<Reply> {
        let column_count = match self.packets.receive()? {
            [OK, rest @ ..] => {
                let mut fields = Fields(rest);
                let (affected_rows, _last_id) = (fields.length()?, fields.length()?);
                self.commits_each_statement = fields.u16()? & (IN_TRANSACTION | AUTOCOMMIT) == AUTOCOMMIT;
                return Ok(Reply { rows: Vec::new(), affected_rows, warning_count: fields.u16()? });
            }
            packet => column_count(packet)?,
        };
        self.definitions(column_count)?;
        let mut rows = Vec::new();
        loop {
            let packet = self.packets.receive()?;
            if let Some(warning_count) = end_of_rows(packet)? {
                return Ok(Reply { rows, affected_rows: 0, warning_count });
            }
            let mut fields = Fields(packet);
            rows.push((0..column_count).map(|_| fields.nullable_text()).collect::<Result<_>>()?);
        }
    }

    /// The warnings and notes of the last statement, as many as the server has kept.
    pub fn warnings(&mut self) -> Result<Vec<Warning>> {
        let warning =
            |row: Row| Warning { code: number(&row, 1).unwrap_or(0), message: text(&row, 2).into() };
        Ok(self.query("SHOW WARNINGS")?.into_iter().map(warning).collect())
    }

    /// From now on the server may take as long as it needs, unless it is silent and `is_stalled`.
    pub fn lift_timeout(&mut self, is_stalled: impl Fn() -> Result<bool> + Send + 'static) -> Result<()> {
        self.packets.socket.on_silence(is_stalled);
        self.packets.socket.logged_in()
    }

    /// Says goodbye, so that the server does not log an aborted connection.
    pub fn quit(&mut self) {
        self.packets.socket.send_last(&[1, 0, 0, 0, COM_QUIT]);
    }
}

pub fn number<T: std::str::FromStr>(row: &Row, position: usize) -> Option<T> {
    text(row, position).parse().ok()
}

/// Turns the lack of a right over a table or its columns into `None`.
pub fn unless_denied<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.code(), Some(code::TABLE_DENIED | code::COLUMN_DENIED)) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Reads the packet that starts a result.
fn column_count(packet: &[u8]) -> Result<usize> {
    match packet {
        [ERROR, rest @ ..] => Err(server_error(rest)),
        [LOCAL_INFILE, ..] => Err(Error::connection("the server asked for a local file, and got none")),
        _ => u16::try_from(Fields(packet).length()?).map(usize::from).map_err(|_| malformed()),
    }
}

/// The number of warnings, if the packet ends a result.
#[inline]
fn end_of_rows(packet: &[u8]) -> Result<Option<u16>> {
    match packet {
        [END, rest @ ..] if packet.len() < 9 => Fields(rest).u16().map(Some),
        [ERROR, rest @ ..] => Err(server_error(rest)),
        _ => Ok(None),
    }
}

#[cold]
fn server_error(packet: &[u8]) -> Error {
    let mut fields = Fields(packet);
    let Ok(code) = fields.u16() else { return malformed() };
    let (state, message) = match fields.0 {
        [b'#', rest @ ..] if rest.len() >= 5 => rest.split_at(5),
        message => (&[][..], message),
    };
    // The server hangs up after a network error, a KILL or an idle timeout.
    let is_fatal = state.starts_with(b"08") || matches!(code, 1927 | 3169 | 4031);
    let kind = match code {
        _ if is_fatal => ErrorKind::Connection,
        // A deadlock, a row that changed under MariaDB's snapshot isolation, or a table rebuilt as the snapshot began.
        1213 | 1020 | 1412 => ErrorKind::Conflict,
        // OceanBase has rolled the transaction back, or it met a row that changed after its snapshot.
        6002 | 6235 => ErrorKind::Conflict,
        _ => ErrorKind::Server,
    };
    let error = Error::new(kind, String::from_utf8_lossy(message)).with_code(code.to_string());
    match code {
        _ if error.code().is_some_and(|code| code::NO_ROOM.contains(&code)) => {
            error.with_hint("make room on the server's disk, or raise the limit on the table's size")
        }
        1045 | 1698 => error.with_hint("check the user and the password, which may also come from MYSQL_PWD"),
        1046 => error.with_hint("name a database in the URL"),
        1118 => error.with_hint("create the sink table first, with fewer or narrower columns"),
        1153 => error.with_hint("raise the server's max_allowed_packet"),
        1205 => error.with_hint(LOCK_HINT),
        1235 if error.message().starts_with("Oracle tenant") => {
            error.with_hint("write an Oracle tenant's URL as jdbc:oceanbase:oracle://HOST:PORT/SCHEMA")
        }
        1412 => error.with_hint("the table was altered as the copy began; run the command again"),
        3159 => error.with_hint("add ssl-mode=REQUIRED, or a stricter mode, to the URL"),
        4138 => error
            .with_hint("the copy outlasted OceanBase's undo_retention; raise that, or read with --jobs 1"),
        _ => error,
    }
}
