//! What the stream has to ask the server, on a connection that is opened when it is first needed.

use std::collections::{HashMap, HashSet};

use rowferry_core::value::{parse_bytes, write_hex};
use rowferry_core::{Cancel, Error, Result};
use rowferry_sql::{Dialect, Role, Session};

use super::ddl::{Collations, Logged};
use super::log::{Dump, Ending, Event, Gatherer, Query, Start, blame};
use super::position::{Place, Spot};
use super::rows::{Encoding, Pages, Recoder};
use super::shape::Name;
use crate::protocol::{number, text, unless_refused};
use crate::server::Server;
use crate::session::MySql;
use crate::settings::Settings;

pub struct DefaultCollations(HashMap<String, String>);

impl DefaultCollations {
    pub fn read(session: &mut MySql) -> Result<Self> {
        let rows = session.query(
            "SELECT character_set_name, default_collate_name FROM information_schema.character_sets",
        )?;
        Ok(Self(rows.iter().map(|row| (text(row, 0).to_owned(), text(row, 1).to_owned())).collect()))
    }
}

impl Collations for DefaultCollations {
    fn of_charset(&mut self, charset: &str) -> Result<String> {
        Ok(self.0.get(charset).cloned().unwrap_or_else(|| format!("{charset}_general_ci")))
    }
}

pub struct Lookup {
    pub server: Server,
    pub settings: Settings,
    cancel: Cancel,
    session: Option<MySql>,
    collations: Option<DefaultCollations>,
    /// By the id of a collation.
    charsets: HashMap<u16, String>,
    /// See [`is_indirect`](Self::is_indirect).
    indirect: Option<HashSet<(String, String, bool)>>,
}

impl Lookup {
    pub fn beside(session: &MySql) -> Self {
        let (server, settings, cancel) =
            (session.server().clone(), session.settings.clone(), session.cancel.clone());
        Self {
            server,
            settings,
            cancel,
            session: None,
            collations: None,
            charsets: HashMap::new(),
            indirect: None,
        }
    }

    /// A load balancer does not promise the same server.
    pub fn connect(&self) -> Result<MySql> {
        let session = MySql::open(&self.settings, Role::Source, &self.cancel)?;
        match session.server().identity == self.server.identity {
            true => Ok(session),
            false => Err(Error::connection("a second connection reached another server")),
        }
    }

    pub fn session(&mut self) -> Result<&mut MySql> {
        let session = self.session.take().map_or_else(|| self.connect(), Ok)?;
        Ok(self.session.insert(session))
    }

    pub fn dump(&self, start: Start<'_>) -> Result<Dump> {
        Dump::open(self.connect()?, start)
    }

    /// Shows each event from one place to another, with the group that it belongs to and may end.
    pub fn scan(
        &mut self,
        from: &Spot,
        until: Place,
        mut see: impl FnMut(&mut Self, &Event<'_>, &mut Gatherer, Option<Ending>) -> Result<()>,
    ) -> Result<()> {
        let mut dump = self.dump(Start::At(from))?;
        let mut gatherer = Gatherer::new(dump.spot.place);
        while dump.spot.place < until || !gatherer.is_between_groups() {
            if let Some((event, spot)) = dump.next(std::time::Duration::from_secs(1))? {
                let ending = gatherer.push(&event, spot, |_| true).map_err(|error| blame(error, spot))?;
                see(self, &event, &mut gatherer, ending).map_err(|error| blame(error, spot))?;
            }
        }
        Ok(())
    }

    /// The statement in UTF-8, and whether it is [doubtful](Query::is_doubtful).
    pub fn statement(&mut self, event: &Event<'_>, recoder: &mut Recoder) -> Result<(Logged, bool)> {
        let query = Query::parse(event)?;
        let variables = query.variables()?;
        let encoding = match query.text.is_ascii() {
            true => Encoding::Utf8,
            false => Encoding::of(self.charset(variables.client_collation)?),
        };
        let logged = Logged {
            text: String::from_utf8_lossy(recoder.recode(&encoding, &query.text, &mut Vec::new(), self)?)
                .into(),
            schema: String::from_utf8_lossy(query.schema).into(),
            mode: variables.mode,
            began_at: (event.timestamp, variables.micros),
        };
        Ok((logged, query.is_doubtful))
    }

    fn charset(&mut self, collation: u16) -> Result<&str> {
        if self.charsets.is_empty() {
            let rows =
                self.session()?.query("SELECT id, character_set_name FROM information_schema.collations")?;
            self.charsets =
                rows.iter().filter_map(|row| Some((number(row, 0)?, text(row, 1).to_owned()))).collect();
        }
        // Only MariaDB's newest collations are not listed, and they are all for Unicode.
        Ok(self.charsets.get(&collation).map_or("utf8mb4", String::as_str))
    }

    /// The database's collation, and a place in the log that is after the last change to it.
    pub fn collation_of(&mut self, schema: &str) -> Result<Option<(String, Place)>> {
        let session = self.session()?;
        let rows = session.query(&format!(
            "SELECT default_collation_name FROM information_schema.schemata WHERE schema_name = {}",
            session.dialect.literal(schema)
        ))?;
        let place = session.log_status()?.spot.place;
        Ok(rows.first().map(|row| (text(row, 0).to_owned(), place)))
    }

    /// Whether a statement may write to other tables by way of this name, as far as the user can see: a function's,
    /// or, if it `is_written`, that of a view or of a table with a trigger.
    pub fn is_indirect(&mut self, name: &Name, is_written: bool) -> Result<bool> {
        let key = |schema: &str, name: &str, is_table| (schema.to_lowercase(), name.to_lowercase(), is_table);
        if self.indirect.is_none() {
            let rows = self.session()?.query(
                "SELECT table_schema, table_name, 1 FROM information_schema.tables WHERE table_type = 'VIEW' \
                 UNION ALL SELECT event_object_schema, event_object_table, 1 FROM information_schema.triggers \
                 UNION ALL SELECT routine_schema, routine_name, 0 FROM information_schema.routines \
                 WHERE routine_type = 'FUNCTION'",
            )?;
            self.indirect =
                Some(rows.iter().map(|row| key(text(row, 0), text(row, 1), text(row, 2) == "1")).collect());
        }
        Ok(self
            .indirect
            .as_ref()
            .is_some_and(|all| all.contains(&key(&name.schema, &name.table, is_written))))
    }

    /// A statement is logged just before the catalog shows its outcome, and holds its table's lock until then.
    pub fn wait_for_catalog(&mut self, name: &Name) -> Result<()> {
        let session = self.session()?;
        unless_refused(session.query(&format!("SHOW CREATE TABLE {}", session.dialect.table(&name.id()))))
            .map(drop)
    }

    pub fn forget_indirect(&mut self) {
        self.indirect = None;
    }
}

impl Collations for Lookup {
    fn of_charset(&mut self, charset: &str) -> Result<String> {
        let known = self.collations.take().map_or_else(|| DefaultCollations::read(self.session()?), Ok)?;
        self.collations.insert(known).of_charset(charset)
    }
}

impl Pages for Lookup {
    fn page(&mut self, charset: &str, prefix: &[u8]) -> Result<Vec<Option<char>>> {
        let session = self.session()?;
        let (charset, mut digits) = (session.dialect.quote(charset), Vec::new());
        write_hex(prefix, &mut digits);
        let start = String::from_utf8_lossy(&digits);
        let convert =
            |last| format!("HEX(CONVERT(CONVERT(X'{start}{last:02x}' USING {charset}) USING utf8mb4))");
        let row = session
            .query(&format!("SELECT {}", Vec::from_iter((0..=u8::MAX).map(convert)).join(", ")))?
            .concat();
        let character = |last: u8| {
            let (digits, mut bytes) = (format!("\\x{}", text(&row, last.into())), Vec::new());
            let character = str::from_utf8(parse_bytes(digits.as_bytes(), &mut bytes)?).ok()?.parse().ok()?;
            (character != '?' || prefix.is_empty() && last == b'?').then_some(character)
        };
        Ok((0..=u8::MAX).map(character).collect())
    }
}
