//! Loading rows: by LOAD DATA LOCAL where the server allows it, otherwise by INSERTs of many rows.
//!
//! LOAD DATA LOCAL turns every fault in the data into a warning and goes on, so each statement's warnings and
//! count are checked. A statement is sent only once it is whole, so that the server never holds a lock while it
//! waits for the source. Its reply is read just before the next is sent, so that both sides work at once.

use rowferry_core::{Batch, Batches, Column, Error, ErrorKind, Kind, LoadPlan, Result, window_factor};
use rowferry_sql::{Dialect, Load, SentRows, Session};

use crate::encode::Encoder;
use crate::protocol::{INFILE_NAME, Outgoing, code, number, unless_refused};
use crate::session::MySql;
use crate::types::{Charset, Declared};

/// Shared among a load's writers.
const ALL_STATEMENT_BYTES: usize = 6 << 20;
/// The server parses an INSERT into many times its size in memory.
const INSERT_BYTES: usize = 512 << 10;

/// A NULL, a duplicate, a value that does not fit, a missing partition, a foreign key, a check or a trigger's signal.
const ROW_FAULTS: [u16; 22] = [
    1048, 1062, 1118, 1263, 1264, 1265, 1292, 1364, 1366, 1369, 1406, 1416, 1451, 1452, 1526, 1586, 1644,
    1690, 3140, 3157, 3819, 4025,
];

impl Load for MySql {
    fn lock_name(&self, name: &str) -> String {
        format!(
            "_rowferry_{}",
            rowferry_core::short_hash([self.settings.database.as_deref().unwrap_or_default(), name])
        )
    }

    fn try_lock(&mut self, names: &[String]) -> Result<bool> {
        let names: Vec<String> = names.iter().map(|name| self.living_lock(name)).collect::<Result<_>>()?;
        let locks: Vec<String> =
            names.iter().map(|name| format!("GET_LOCK({}, 0)", self.dialect.literal(name))).collect();
        Ok(self
            .query(&format!("SELECT {}", locks.join(", ")))?
            .concat()
            .iter()
            .all(|taken| taken.as_deref() == Some("1")))
    }

    fn unlock(&mut self, name: &str) -> Result<()> {
        let name = self.living_lock(name)?;
        self.execute(&format!("DO RELEASE_LOCK({})", self.dialect.literal(&name)))
    }

    fn evict(&mut self, lock: &str) -> Result<()> {
        let lock = self.living_lock(lock)?;
        let query = format!("SELECT NULLIF(IS_USED_LOCK({}), CONNECTION_ID())", self.dialect.literal(&lock));
        let holder: Option<u64> = self.query(&query)?.first().and_then(|row| number(row, 0));
        holder.map_or(Ok(()), |holder| self.execute(&format!("KILL CONNECTION {holder}")))
    }

    fn blames_a_row(error: &Error) -> bool {
        let code = error.code().and_then(|code| code.parse().ok());
        error.kind() == ErrorKind::Data || code.is_some_and(|code| ROW_FAULTS.contains(&code))
    }

    fn load(&mut self, plan: &LoadPlan, batches: Batches<'_>) -> Result<u64> {
        self.interruptibly(|session| {
            let mut loader = Loader::new(session, plan);
            for batch in batches {
                loader.add(batch?)?;
            }
            loader.send()?;
            loader.confirm()?;
            Ok(loader.confirmed_rows)
        })
    }
}

struct Loader<'a> {
    session: &'a mut MySql,
    plan: &'a LoadPlan,
    /// The LOAD DATA statement; `None` where rows are inserted.
    load_data: Option<String>,
    /// What every message starts with.
    start: Outgoing,
    message: Outgoing,
    most_bytes: usize,
    sent_rows: SentRows,
    confirmed_rows: u64,
    /// Rows in the statement that the server is working on.
    unconfirmed_rows: u64,
    /// Rows in `message`.
    unsent_rows: u64,
}

impl<'a> Loader<'a> {
    fn new(session: &'a mut MySql, plan: &'a LoadPlan) -> Self {
        let (server, dialect) = (session.server(), &session.dialect);
        let factor = window_factor(session.connection.round_trip);
        let (load_data, start, most_bytes) = if server.has_local_infile
            && session.settings.allows_local_infile
        {
            let share = (ALL_STATEMENT_BYTES / plan.writers.max(1)).clamp(512 << 10, 4 << 20);
            (Some(load_data(dialect, plan)), Outgoing::new(&[]), share * factor)
        } else {
            let columns = dialect.list(plan.columns.iter().map(|column| column.name.as_str()));
            let start = Outgoing::statement(&(dialect.insert_into(&plan.destination, &columns) + " VALUES "));
            (None, start, (INSERT_BYTES * factor).min(server.max_packet_bytes / 2))
        };
        Self {
            session,
            plan,
            load_data,
            message: Outgoing(start.0.clone()),
            start,
            most_bytes,
            sent_rows: SentRows::new(usize::MAX),
            confirmed_rows: 0,
            unconfirmed_rows: 0,
            unsent_rows: 0,
        }
    }

    fn add(&mut self, batch: Batch) -> Result<()> {
        self.sent_rows.push(batch.clone());
        if self.load_data.is_some() {
            let encoder = Encoder::for_lines(&batch, &self.plan.columns);
            (0..batch.row_count).for_each(|row| encoder.write_line(row, &mut self.message.0));
            self.unsent_rows += batch.row_count as u64;
        } else {
            let encoder = Encoder::for_tuples(&batch, &self.plan.columns);
            (0..batch.row_count).try_for_each(|row| self.add_tuple(&encoder, row))?;
        }
        // The server has nothing to do until the first statement is whole.
        let is_first = self.confirmed_rows + self.unconfirmed_rows == 0;
        // Narrow values take more room in their batches, which are kept until the reply, than in the message.
        let is_full = self.message.byte_count() >= self.most_bytes / if is_first { 4 } else { 1 }
            || self.sent_rows.byte_count() >= 3 * self.most_bytes;
        if is_full { self.send() } else { Ok(()) }
    }

    fn add_tuple(&mut self, encoder: &Encoder<'_>, row: usize) -> Result<()> {
        let (length_before, limit) = (self.message.0.len(), self.session.server().max_packet_bytes);
        encoder.write_tuple(row, &mut self.message.0);
        if self.message.byte_count() < limit {
            self.unsent_rows += 1;
            Ok(())
        } else if self.unsent_rows > 0 {
            self.message.0.truncate(length_before);
            self.send()?;
            self.add_tuple(encoder, row)
        } else {
            self.confirm()?;
            let error =
                Error::data(format!("the row is larger than max_allowed_packet ({limit} bytes) allows"))
                    .with_hint(match self.session.server().is_oceanbase {
                        true => "raise the sink's max_allowed_packet",
                        false => "raise the sink's max_allowed_packet, or turn its local_infile on",
                    });
            Err(self.located(error, Some(1)))
        }
    }

    fn send(&mut self) -> Result<()> {
        if self.unsent_rows == 0 {
            return Ok(());
        }
        self.confirm()?;
        let packet_limit = self.session.server().max_packet_bytes;
        match &self.load_data {
            Some(statement) => {
                self.session.connection.start_load(statement, &mut self.message, packet_limit)?
            }
            None => {
                let _last_comma = self.message.0.pop();
                self.session.connection.start(&mut self.message)?;
            }
        }
        self.message.restart(&self.start);
        self.unconfirmed_rows = std::mem::take(&mut self.unsent_rows);
        Ok(())
    }

    /// Waits for the last statement sent, and checks that it stored every row as it was.
    fn confirm(&mut self) -> Result<()> {
        let row_count = std::mem::take(&mut self.unconfirmed_rows);
        if row_count == 0 {
            return Ok(());
        }
        let reply = match self.session.connection.reply() {
            Err(error) if error.code().is_some_and(|code| code::NO_ROOM.contains(&code)) => {
                return Err(error);
            }
            Err(error) if error.kind() == ErrorKind::Server => return Err(self.explain(error, 0)?),
            outcome => outcome?,
        };
        if let Some((position, warning)) = self.session.first_harm(&reply)? {
            let error = Error::data(warning.message).with_code(warning.code.to_string());
            return Err(self.explain(error, position)?);
        }
        if reply.affected_rows != row_count {
            return Err(Error::data(format!("the sink stored {} of {row_count} rows", reply.affected_rows)));
        }
        self.confirmed_rows += row_count;
        self.sent_rows.forget_first(self.confirmed_rows);
        Ok(())
    }

    /// Names the row that the server's complaint, at `position` among its warnings, is about.
    fn explain(&mut self, error: Error, position: usize) -> Result<Error> {
        let named = error.message().rsplit_once(" at row ").and_then(|(_, row)| row.parse().ok());
        let row = match named {
            // MariaDB also knows the row of a duplicate key or a failed check.
            None if self.session.server().is_mariadb_from([10, 7, 0]) => {
                let connection = &mut self.session.connection;
                let ask = format!("GET DIAGNOSTICS CONDITION {} @row = ROW_NUMBER", position + 1);
                let rows =
                    unless_refused(connection.run(&ask).and_then(|_| connection.query("SELECT @row")))?;
                rows.unwrap_or_default().first().and_then(|row| number(row, 0))
            }
            named => named,
        };
        Ok(self.located(error, row.filter(|&row| row > 0)))
    }

    /// `row` counts from the first that is not confirmed.
    fn located(&self, error: Error, row: Option<u64>) -> Error {
        let message = error.message();
        let is_named = |column: &&Column| {
            let name = &column.name;
            [
                format!("column '{name}'"),
                format!(".\"{name}\"' at row"),
                format!(".`{name}` at row"),
                format!(".{name}` failed"),
            ]
            .iter()
            .any(|mention| message.contains(mention))
        };
        let column = self.plan.columns.iter().find(is_named).map(|column| column.name.as_str());
        match row.and_then(|row| self.sent_rows.locate(self.plan, self.confirmed_rows + row, column)) {
            // The server's row number counts within one statement, which means nothing to the user.
            Some(place) => {
                let cause = message.rsplit_once(" at row ").map_or(message, |(cause, _)| cause);
                let located = Error::new(error.kind(), cause).context(place);
                let located = match error.hint() {
                    Some(hint) => located.with_hint(hint),
                    None => located
                        .with_selection_hint("correct the row, change the sink table, or leave the row out"),
                };
                error.code().into_iter().fold(located, Error::with_code)
            }
            None => error,
        }
    }
}

/// The server decodes a whole file in one character set. As `binary` it passes bytes untouched, which is also
/// right, and quickest, for columns that store UTF-8. Any other text column must then be told what it gets.
fn load_data(dialect: &impl Dialect, plan: &LoadPlan) -> String {
    let needs_decoding = |column: &Column| match Declared::of(&column.column_type) {
        Some(declared) if declared.collation.is_some() => !declared.charset().is_some_and(Charset::is_utf8),
        Some(declared) if declared.name == "json" => *column.kind() == Kind::Json { normalized: true },
        Some(declared) if declared.name == "uuid" => true,
        _ => *column.kind() == Kind::Other,
    };
    let has_bytes =
        plan.columns.iter().any(|column| matches!(column.kind(), Kind::Bytes { .. } | Kind::Bits { .. }));
    let is_binary = has_bytes || !plan.columns.iter().any(needs_decoding);
    let (mut targets, mut assignments) = (Vec::new(), Vec::new());
    for (position, column) in plan.columns.iter().enumerate() {
        let name = dialect.quote(&column.name);
        if is_binary && needs_decoding(column) {
            targets.push(format!("@v{position}"));
            assignments.push(format!("{name} = CONVERT(@v{position} USING utf8mb4)"));
        } else {
            targets.push(name);
        }
    }
    format!(
        "LOAD DATA LOCAL INFILE '{INFILE_NAME}' INTO TABLE {} CHARACTER SET {} ({}){}{}",
        plan.destination,
        if is_binary { "binary" } else { "utf8mb4" },
        targets.join(", "),
        if assignments.is_empty() { "" } else { " SET " },
        assignments.join(", ")
    )
}
