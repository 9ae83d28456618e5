//! Prepared statements, whose rows come in binary. As text, a FLOAT would lose digits.

use rowferry_core::{Error, ErrorKind, Result};

use super::{Connection, ERROR, Fields, OK, Outgoing, column_count, end_of_rows, malformed, server_error};

const COM_PREPARE: u8 = 0x16;
const COM_EXECUTE: u8 = 0x17;
const COM_CLOSE: u8 = 0x19;
/// MariaDB's id for the statement that was prepared last.
const LAST_PREPARED: u32 = u32::MAX;
const BINARY_COLLATION: u16 = 63;
/// The count of decimals that means "as many as there are".
const UNFIXED_DECIMALS: u8 = 31;

pub mod wire_type {
    pub const TINY: u8 = 1;
    pub const SHORT: u8 = 2;
    pub const LONG: u8 = 3;
    pub const FLOAT: u8 = 4;
    pub const DOUBLE: u8 = 5;
    pub const NULL: u8 = 6;
    pub const TIMESTAMP: u8 = 7;
    pub const LONGLONG: u8 = 8;
    pub const INT24: u8 = 9;
    pub const DATE: u8 = 10;
    pub const TIME: u8 = 11;
    pub const DATETIME: u8 = 12;
    pub const YEAR: u8 = 13;
    pub const VARCHAR: u8 = 15;
    pub const BIT: u8 = 16;
    pub const JSON: u8 = 245;
    pub const DECIMAL: u8 = 246;
    pub const VAR_STRING: u8 = 253;
    pub const STRING: u8 = 254;
    pub const GEOMETRY: u8 = 255;
}

pub mod flag {
    pub const UNSIGNED: u16 = 32;
    pub const BINARY: u16 = 128;
    pub const ENUM_OR_SET: u16 = 256 | 2048;
}

/// A result column, as the server describes it.
pub struct Definition {
    pub name: String,
    /// The database, table and column that it repeats; empty for an expression.
    pub origin: [String; 3],
    pub collation: u16,
    pub length: u32,
    pub wire_type: u8,
    flags: u16,
    pub decimals: u8,
}

impl Definition {
    fn parse(packet: &[u8]) -> Result<Self> {
        let mut fields = Fields(packet);
        let (_catalog, database, _alias) = (fields.sized()?, fields.text()?, fields.sized()?);
        let (table, name, column) = (fields.text()?, fields.text()?, fields.text()?);
        let mut fields = Fields(fields.sized()?);
        Ok(Self {
            name,
            origin: [database, table, column],
            collation: fields.u16()?,
            length: fields.u32()?,
            wire_type: fields.u8()?,
            flags: fields.u16()?,
            decimals: fields.u8()?,
        })
    }

    pub fn has(&self, flag: u16) -> bool {
        self.flags & flag != 0
    }

    pub fn is_binary(&self) -> bool {
        self.collation == BINARY_COLLATION
    }

    pub fn is_expression(&self) -> bool {
        self.origin[2].is_empty()
    }

    /// The D of a column declared as FLOAT(M,D) or DOUBLE(M,D).
    pub fn fixed_decimals(&self) -> Option<u8> {
        (self.decimals < UNFIXED_DECIMALS && !self.is_expression()).then_some(self.decimals)
    }
}

pub struct Prepared {
    id: u32,
    pub columns: Vec<Definition>,
}

impl Connection {
    pub fn prepare(&mut self, query: &str) -> Result<Prepared> {
        self.start(&mut Outgoing::command(COM_PREPARE, query.as_bytes()))?;
        self.prepared()
    }

    /// Also returns the columns as they will be sent, which may differ from those that were prepared.
    /// With `at_once`, which only MariaDB allows, that takes one round trip.
    pub fn prepare_and_execute(&mut self, query: &str, at_once: bool) -> Result<(Prepared, Vec<Definition>)> {
        self.start(&mut Outgoing::command(COM_PREPARE, query.as_bytes()))?;
        if at_once {
            self.start_executing(LAST_PREPARED)?;
        }
        let statement = match self.prepared() {
            // Unless the execution is refused too, it is an older statement's, whose rows are in the way.
            Err(error) if at_once && error.kind() != ErrorKind::Connection => {
                let is_in_step = matches!(self.packets.receive()?, [ERROR, ..]);
                return Err(if is_in_step { error } else { error.with_kind(ErrorKind::Connection) });
            }
            outcome => outcome?,
        };
        if !at_once {
            self.start_executing(statement.id)?;
        }
        let count = column_count(self.packets.receive()?)?;
        Ok((statement, self.definitions(count)?))
    }

    fn prepared(&mut self) -> Result<Prepared> {
        let mut fields = match self.packets.receive()? {
            [OK, rest @ ..] => Fields(rest),
            [ERROR, rest @ ..] => return Err(server_error(rest)),
            _ => return Err(malformed()),
        };
        let (id, column_count, parameter_count) = (fields.u32()?, fields.u16()?, fields.u16()?);
        self.definitions(parameter_count.into())?;
        let columns = self.definitions(column_count.into())?;
        if parameter_count > 0 {
            return Err(Error::usage("it has a ? for a parameter").with_hint("write the value in its place"));
        }
        Ok(Prepared { id, columns })
    }

    fn start_executing(&mut self, id: u32) -> Result<()> {
        let mut command = Outgoing::command(COM_EXECUTE, &id.to_le_bytes());
        let (no_cursor, once) = (0, 1u32);
        command.put(&[no_cursor]);
        command.put(&once.to_le_bytes());
        self.start(&mut command)
    }

    /// Hands each row to `take`, from its bitmap of NULLs on, and returns the number of warnings.
    #[inline]
    pub fn each_row(&mut self, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<u16> {
        loop {
            match self.packets.receive()? {
                [OK, row @ ..] => take(row)?,
                packet => return end_of_rows(packet)?.ok_or_else(malformed),
            }
        }
    }

    pub fn close(&mut self, statement: Prepared) -> Result<Vec<Definition>> {
        self.start(&mut Outgoing::command(COM_CLOSE, &statement.id.to_le_bytes()))?;
        Ok(statement.columns)
    }

    pub(super) fn definitions(&mut self, count: usize) -> Result<Vec<Definition>> {
        let mut definitions = Vec::new();
        if count == 0 {
            return Ok(definitions);
        }
        loop {
            let packet = self.packets.receive()?;
            match (end_of_rows(packet)?, definitions.len() == count) {
                (None, false) => definitions.push(Definition::parse(packet)?),
                (Some(_), true) => return Ok(definitions),
                _ => return Err(malformed()),
            }
        }
    }
}
