//! A logged statement, and the settings under which it ran.

use std::borrow::Cow;

use rowferry_core::Result;

use super::event::{Event, inflate, kind};
use crate::protocol::Fields;

/// Bits of `sql_mode`.
pub mod mode {
    pub const REAL_AS_FLOAT: u64 = 1;
    pub const ANSI_QUOTES: u64 = 1 << 2;
    pub const NO_BACKSLASH_ESCAPES: u64 = 1 << 20;
    pub const STRICT: u64 = 3 << 21;
    /// ORACLE and MAXDB, which give types other meanings.
    pub const FOREIGN_TYPES: u64 = 1 << 9 | 1 << 12;
    /// MariaDB's.
    pub const EMPTY_STRING_IS_NULL: u64 = 1 << 32;
}

pub struct Query<'a> {
    pub text: Cow<'a, [u8]>,
    /// The session's database.
    pub schema: &'a [u8],
    /// Whether it failed half way, or used a temporary table, which may hide another of the same name.
    pub is_doubtful: bool,
    variables: &'a [u8],
}

/// What a statement's session had set.
#[derive(Default)]
pub struct Variables {
    pub mode: u64,
    /// A collation of the character set that the statement is written in.
    pub client_collation: u16,
    /// The fraction of the second in which it began, if it used that.
    pub micros: Option<u32>,
}

impl<'a> Query<'a> {
    #[inline]
    pub fn parse(event: &Event<'a>) -> Result<Self> {
        const USES_TEMPORARY_TABLE: u16 = 4;
        const LOAD_FIELDS_BYTES: usize = 13;
        let mut fields = Fields(event.body);
        let (_thread_and_duration, schema_length) = (fields.bytes(8)?, fields.u8()?);
        let (error, variables_length) = (fields.u16()?, fields.u16()?);
        if event.kind == kind::EXECUTE_LOAD {
            fields.bytes(LOAD_FIELDS_BYTES)?;
        }
        let (variables, schema) =
            (fields.bytes(variables_length.into())?, fields.bytes(schema_length.into())?);
        fields.u8()?;
        let mut text = Cow::Borrowed(fields.0);
        if event.kind == kind::COMPRESSED_QUERY {
            let mut inflated = Vec::new();
            inflate(fields.0, &mut inflated)?;
            text = inflated.into();
        }
        Ok(Self {
            text,
            schema,
            is_doubtful: error != 0 || event.flags & USES_TEMPORARY_TABLE != 0,
            variables,
        })
    }

    /// Variables do not say how long they are, so none is read after one of an unknown kind.
    pub fn variables(&self) -> Result<Variables> {
        let (mut fields, mut variables) = (Fields(self.variables), Variables::default());
        while !fields.0.is_empty() {
            let length = match fields.u8()? {
                1 => {
                    variables.mode = fields.little(8)?;
                    0
                }
                4 => {
                    variables.client_collation = fields.u16()?;
                    4
                }
                13 | 128 => {
                    variables.micros = Some(fields.little(3)? as u32);
                    0
                }
                0 | 3 | 10 => 4,
                5 | 6 => fields.u8()?.into(),
                7 | 8 => 2,
                9 => 8,
                11 => {
                    let user_length = fields.u8()?;
                    fields.bytes(user_length.into())?;
                    fields.u8()?.into()
                }
                12 => {
                    const TOO_MANY_DATABASES: u8 = 254;
                    for _ in 0..fields.u8()? % TOO_MANY_DATABASES {
                        fields.terminated();
                    }
                    0
                }
                _ => break,
            };
            fields.bytes(length)?;
        }
        Ok(variables)
    }
}
