//! Prepared statements over SQLite's C interface. This is the connector's only unsafe code.
//!
//! rusqlite's own statements copy every text and blob that is bound, check every cell that is read through
//! several calls, and panic on a name that is not UTF-8.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int};
use std::marker::PhantomData;
use std::ptr::{self, NonNull};

use rowferry_core::Value;
use rusqlite::ffi;

/// A result code, and SQLite's words for it.
#[derive(Debug)]
pub(crate) struct Failure {
    pub code: c_int,
    pub message: String,
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        let code = error.sqlite_extended_error_code().unwrap_or(ffi::SQLITE_ERROR);
        Self { code, message: error.to_string() }
    }
}

/// A value in one of SQLite's storage classes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cell<'a> {
    Null,
    Integer(i64),
    Real(f64),
    Text(&'a [u8]),
    Blob(&'a [u8]),
}

impl<'a> Cell<'a> {
    #[inline(always)]
    pub fn value(self) -> Value<'a> {
        match self {
            Cell::Null => Value::Null,
            Cell::Integer(integer) => Value::Int(integer),
            Cell::Real(real) => Value::Float64(real),
            Cell::Text(text) => Value::Text(text),
            Cell::Blob(bytes) => Value::Bytes(bytes),
        }
    }
}

pub(crate) struct ResultInfo {
    pub name: String,
    pub declared_type: String,
    /// The table and column that the values come from, unless an expression computes them.
    pub origin: Option<(String, String)>,
}

/// Both pointers are valid for as long as it lives, and it never leaves the thread that borrowed the connection.
pub(crate) struct Statement<'db> {
    raw: NonNull<ffi::sqlite3_stmt>,
    db: *mut ffi::sqlite3,
    connection: PhantomData<&'db rusqlite::Connection>,
}

impl<'db> Statement<'db> {
    /// The text must hold exactly one statement.
    pub fn prepare(connection: &'db rusqlite::Connection, sql: &str) -> Result<Self, Failure> {
        let misuse = |message: &str| Failure { code: ffi::SQLITE_MISUSE, message: message.to_owned() };
        let sql = CString::new(sql).map_err(|_| misuse("the statement holds the character U+0000"))?;
        let (first, rest) = Self::prepare_first(connection, &sql)?;
        match Self::prepare_first(connection, rest) {
            Ok((None, _)) => first.ok_or_else(|| misuse("the statement is empty")),
            _ => Err(misuse("there is more than one statement")),
        }
    }

    fn prepare_first<'sql>(
        connection: &'db rusqlite::Connection,
        sql: &'sql CStr,
    ) -> Result<(Option<Self>, &'sql CStr), Failure> {
        let (mut raw, mut rest) = (ptr::null_mut(), sql.as_ptr());
        // SAFETY: the connection is open, and on success SQLite leaves `rest` pointing into `sql`.
        unsafe {
            let db = connection.handle();
            if ffi::sqlite3_prepare_v2(db, sql.as_ptr(), -1, &mut raw, &mut rest) != ffi::SQLITE_OK {
                return Err(last_failure(db));
            }
            Ok((NonNull::new(raw).map(|raw| Self { raw, db, connection: PhantomData }), CStr::from_ptr(rest)))
        }
    }

    pub fn is_read_only(&self) -> bool {
        // SAFETY: the statement is live.
        unsafe { ffi::sqlite3_stmt_readonly(self.raw.as_ptr()) != 0 }
    }

    pub fn parameter_count(&self) -> usize {
        // SAFETY: the statement is live.
        unsafe { ffi::sqlite3_bind_parameter_count(self.raw.as_ptr()) as usize }
    }

    pub fn column_count(&self) -> usize {
        // SAFETY: the statement is live.
        unsafe { ffi::sqlite3_column_count(self.raw.as_ptr()) as usize }
    }

    pub fn results(&self) -> Vec<ResultInfo> {
        let raw = self.raw.as_ptr();
        // SAFETY: the column exists, and each name is copied before the next call.
        let describe = |column| unsafe {
            ResultInfo {
                name: copy_text(ffi::sqlite3_column_name(raw, column)).unwrap_or_default(),
                declared_type: copy_text(ffi::sqlite3_column_decltype(raw, column)).unwrap_or_default(),
                origin: copy_text(ffi::sqlite3_column_table_name(raw, column))
                    .zip(copy_text(ffi::sqlite3_column_origin_name(raw, column))),
            }
        };
        (0..self.column_count() as c_int).map(describe).collect()
    }

    /// Moves to the next row, and says whether there is one.
    #[inline]
    pub fn step(&mut self) -> Result<bool, Failure> {
        // SAFETY: the statement is live, and `&mut` shows that no cell of the last row is still borrowed.
        unsafe {
            match ffi::sqlite3_step(self.raw.as_ptr()) {
                ffi::SQLITE_ROW => Ok(true),
                ffi::SQLITE_DONE => Ok(false),
                _ => Err(last_failure(self.db)),
            }
        }
    }

    /// A cell of the current row. Text is in UTF-8 whatever the database's encoding.
    #[inline(always)]
    pub fn cell(&self, column: usize) -> Result<Cell<'_>, Failure> {
        // SAFETY: SQLite gives a NULL value for a column or row that is not there. No other thread uses the
        // connection, so the value needs no mutex. It is only ever read as its own class, so its bytes stay
        // where they are until the next step.
        unsafe {
            let value = ffi::sqlite3_column_value(self.raw.as_ptr(), column as c_int);
            let bytes = |start: *const u8| match (start.is_null(), ffi::sqlite3_value_bytes(value)) {
                (false, length) => Ok(std::slice::from_raw_parts(start, length as usize)),
                (true, _) => Err(Failure { code: ffi::SQLITE_NOMEM, message: "out of memory".to_owned() }),
            };
            Ok(match ffi::sqlite3_value_type(value) {
                ffi::SQLITE_INTEGER => Cell::Integer(ffi::sqlite3_value_int64(value)),
                ffi::SQLITE_FLOAT => Cell::Real(ffi::sqlite3_value_double(value)),
                ffi::SQLITE_TEXT => Cell::Text(bytes(ffi::sqlite3_value_text(value))?),
                ffi::SQLITE_BLOB if ffi::sqlite3_value_bytes(value) == 0 => Cell::Blob(&[]),
                ffi::SQLITE_BLOB => Cell::Blob(bytes(ffi::sqlite3_value_blob(value).cast())?),
                _ => Cell::Null,
            })
        }
    }
}

impl Drop for Statement<'_> {
    fn drop(&mut self) {
        // SAFETY: the statement is live, and is not used again.
        unsafe { ffi::sqlite3_finalize(self.raw.as_ptr()) };
    }
}

/// What is bound to a parameter.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Parameter<'a> {
    Cell(Cell<'a>),
    /// Text: the value's text form.
    Spelt(Value<'a>),
}

/// An INSERT whose parameters are whole rows, bound without copying.
///
/// Between runs its parameters point to memory that may be gone. SQLite reads them only in a step, and
/// [`run`](Self::run), the only way to one, binds all of them afresh first.
pub(crate) struct Insert<'db> {
    statement: Statement<'db>,
    column_count: usize,
    /// One buffer for each parameter, so that spelling one value never moves another.
    spellings: Vec<Vec<u8>>,
}

impl<'db> Insert<'db> {
    pub fn new(statement: Statement<'db>, column_count: usize) -> Self {
        Self { spellings: vec![Vec::new(); statement.parameter_count()], statement, column_count }
    }

    /// Runs it with the parameter that `at(row, column)` gives for each place.
    #[inline(always)]
    pub fn run<'a>(&mut self, at: impl Fn(usize, usize) -> Parameter<'a>) -> Result<(), Failure> {
        let raw = self.statement.raw.as_ptr();
        let row_count = self.spellings.len().div_ceil(self.column_count);
        // Column by column, so that the processor meets runs of one type.
        for column in 0..self.column_count {
            for row in 0..row_count {
                let position = row * self.column_count + column;
                // SAFETY: the statement has been reset. What is bound lives for `'a` or lies in this
                // parameter's own buffer, so it stays put until the step below has ended.
                unsafe {
                    let code =
                        bind(raw, position as c_int + 1, at(row, column), &mut self.spellings[position]);
                    if code != ffi::SQLITE_OK {
                        return Err(Failure { code, message: ffi::code_to_str(code).to_owned() });
                    }
                }
            }
        }
        let outcome = self.statement.step();
        // SAFETY: the statement is live.
        unsafe { ffi::sqlite3_reset(raw) };
        outcome.map(drop)
    }
}

/// # Safety
/// The statement must be live, and the parameter's bytes and `spelling` must outlast its next step unchanged.
#[inline(always)]
unsafe fn bind(
    raw: *mut ffi::sqlite3_stmt,
    number: c_int,
    parameter: Parameter<'_>,
    spelling: &mut Vec<u8>,
) -> c_int {
    let keep = ffi::SQLITE_STATIC();
    // SAFETY: each pointer comes with the length of its slice; the caller answers for the rest.
    unsafe {
        match parameter {
            Parameter::Cell(Cell::Null) => ffi::sqlite3_bind_null(raw, number),
            Parameter::Cell(Cell::Integer(integer)) => ffi::sqlite3_bind_int64(raw, number, integer),
            Parameter::Cell(Cell::Real(real)) => ffi::sqlite3_bind_double(raw, number, real),
            Parameter::Cell(Cell::Text(text)) => {
                let encoding = ffi::SQLITE_UTF8 as u8;
                ffi::sqlite3_bind_text64(raw, number, text.as_ptr().cast(), text.len() as u64, keep, encoding)
            }
            Parameter::Cell(Cell::Blob(bytes)) => {
                ffi::sqlite3_bind_blob64(raw, number, bytes.as_ptr().cast(), bytes.len() as u64, keep)
            }
            Parameter::Spelt(value) => {
                spelling.clear();
                value.write_text(spelling);
                // Unless it is terminated, SQLite copies text to find out whether it is a number.
                let (length, terminated) = (spelling.len() as u64, ffi::SQLITE_UTF8_ZT as u8);
                spelling.push(0);
                ffi::sqlite3_bind_text64(raw, number, spelling.as_ptr().cast(), length, keep, terminated)
            }
        }
    }
}

pub(crate) fn is_keyword(word: &str) -> bool {
    // SAFETY: the pointer comes with its length.
    c_int::try_from(word.len())
        .is_ok_and(|length| unsafe { ffi::sqlite3_keyword_check(word.as_ptr().cast(), length) != 0 })
}

/// # Safety
/// The connection must be open.
#[cold]
unsafe fn last_failure(db: *mut ffi::sqlite3) -> Failure {
    // SAFETY: the message is copied before any other call.
    unsafe {
        let message = copy_text(ffi::sqlite3_errmsg(db)).unwrap_or_default();
        Failure { code: ffi::sqlite3_extended_errcode(db), message }
    }
}

/// # Safety
/// `text` must be null or a terminated string.
unsafe fn copy_text(text: *const c_char) -> Option<String> {
    // SAFETY: as the caller promises.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}
