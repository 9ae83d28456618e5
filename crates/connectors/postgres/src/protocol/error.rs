//! The server's errors, as one message each.

use rowferry_core::{Error, ErrorKind};

/// Where in a COPY stream the server stopped.
pub struct CopyPlace {
    /// Counted from 1.
    pub row: u64,
    pub column: Option<String>,
}

pub fn parse(body: &[u8]) -> (Error, Option<CopyPlace>) {
    let field = |code: u8| {
        let text = body.split(|&byte| byte == 0).find_map(|field| field.strip_prefix(&[code]));
        text.map(String::from_utf8_lossy)
    };
    let code = field(b'C').unwrap_or_default();
    let mut message = field(b'M').unwrap_or("the server reported an error".into()).into_owned();
    if let Some(detail) = field(b'D') {
        message = format!("{message}: {}", detail.trim_end_matches('.').replace('\n', " "));
    }
    let kind = match code.get(..2) {
        Some("22" | "23") => ErrorKind::Data,
        Some("40") => ErrorKind::Conflict,
        Some("28" | "3D") => ErrorKind::Usage,
        _ if field(b'V').is_some_and(|severity| severity != "ERROR") => ErrorKind::Connection,
        _ => ErrorKind::Server,
    };
    let hint = field(b'H').or_else(|| {
        Some(match &*code {
            "22021" => {
                "if the source is an SQL_ASCII database, name its encoding with --source-charset".into()
            }
            "28P01" => "check the user and the password".into(),
            "55P03" => "another session holds a lock on the table; run again when it has ended".into(),
            "23505" => {
                "remove the duplicates, or use --mode incremental if the sink has those rows already, or \
                 --mode mirror if a unique value has passed from one row to another"
                    .into()
            }
            _ => return None,
        })
    });
    let error = Error::new(kind, message).with_code(code);
    (hint.into_iter().fold(error, Error::with_hint), field(b'W').and_then(|context| copy_place(&context)))
}

/// Reads `COPY table, line 7, column price: "x"`, which only a server that speaks English writes.
fn copy_place(context: &str) -> Option<CopyPlace> {
    let (_, rest) = context.lines().find(|line| line.starts_with("COPY "))?.split_once(", line ")?;
    let (row, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
    let column =
        rest.strip_prefix(", column ").map(|rest| rest.split_once(": ").map_or(rest, |(name, _)| name));
    Some(CopyPlace { row: row.parse().ok()?, column: column.map(str::to_owned) })
}
