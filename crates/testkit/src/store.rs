//! A database, or a folder or a bucket of files, that belongs to one test.

use std::collections::HashMap;
use std::fmt::{self, Display};
use std::io::Write;
use std::process::{self, Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, thread};

use tempfile::TempDir;

use crate::clients::{self, Client};
use crate::{Bucket, Engine, Family, Rows, Table};

/// The parts of a server's URL, for tests to change one at a time.
#[derive(Clone, Debug)]
pub struct Address {
    pub scheme: String,
    pub user: String,
    pub password: String,
    pub host: String,
    pub port: u16,
    pub database: String,
}

impl Address {
    pub(crate) fn of(engine: Engine) -> Option<Self> {
        Self::parse(&engine.setting("")?)
    }

    pub fn parse(url: &str) -> Option<Self> {
        let (scheme, rest) = url.split_once("://")?;
        // A user's name may hold an `@`, as that of an OceanBase tenant does.
        let (user, rest) = rest.split_once(':')?;
        let [password, host, port, database] = rest.split([':', '@', '/']).collect::<Vec<_>>()[..] else {
            return None;
        };
        let [scheme, user, password, host, database] =
            [scheme, user, password, host, database].map(String::from);
        Some(Self { scheme, user, password, host, port: port.parse().ok()?, database })
    }

    /// The JDBC form, which carries no login.
    pub fn jdbc(&self) -> String {
        let scheme = if self.scheme == "postgres" { "postgresql" } else { &self.scheme };
        format!("jdbc:{scheme}://{}:{}/{}", self.host, self.port, self.database)
    }
}

impl Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.scheme, self.user)?;
        if !self.password.is_empty() {
            f.write_str(":")?;
        }
        for byte in self.password.bytes() {
            if byte.is_ascii_alphanumeric() {
                write!(f, "{}", char::from(byte))
            } else {
                write!(f, "%{byte:02X}")
            }?;
        }
        write!(f, "@{}:{}/{}", self.host, self.port, self.database)
    }
}

/// Removed when dropped. Every store also has a folder for the test's own files.
pub struct Store {
    pub engine: Engine,
    /// The name of the database and of its user; absent on the connection that creates and drops them.
    name: Option<String>,
    folder: TempDir,
    /// Those of a private server, in place of the environment's.
    settings: Arc<HashMap<String, String>>,
}

impl Store {
    pub const SQLITE_FILE: &str = "store.db";
    /// Where appends record that they have finished. It counts as neither a table nor a definition here.
    pub const FINISHED_APPENDS: &str = "_rowferry_state_846134321077816b";

    pub fn new(engine: Engine) -> Self {
        Self::with_settings(engine, Arc::default())
    }

    pub(crate) fn with_settings(engine: Engine, settings: Arc<HashMap<String, String>>) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("test_{}_{}", process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let mut store =
            Self { engine, name: None, folder: TempDir::new().expect("a temporary folder"), settings };
        match engine.family() {
            Family::Postgres => drop(store.sql(&format!("CREATE DATABASE {name}"))),
            Family::MySql => drop(store.sql(&format!("CREATE DATABASE {name} CHARACTER SET utf8mb4"))),
            Family::MongoDb | Family::Sqlite | Family::Csv => {}
        }
        store.name = Some(name);
        if engine == Engine::Minio {
            store.bucket().make();
        }
        store
    }

    fn setting(&self, suffix: &str) -> Option<String> {
        self.settings.get(&self.engine.variable(suffix)).cloned().or_else(|| self.engine.setting(suffix))
    }

    pub fn family(&self) -> Family {
        self.engine.family()
    }

    pub fn address(&self) -> Address {
        let address = self
            .setting("")
            .and_then(|url| Address::parse(&url))
            .expect("the server's URL is scheme://user:password@host:port/database");
        Address { database: self.name.clone().unwrap_or(address.database), ..address }
    }

    pub fn standby_address(&self) -> Address {
        let port = self.setting("_STANDBY_PORT").and_then(|port| port.parse().ok());
        Address { port: port.expect("the server has a standby"), ..self.address() }
    }

    /// The Unix socket of a MySQL server, or the folder that holds a PostgreSQL server's; empty if none is known.
    pub fn socket(&self) -> String {
        self.setting("_SOCKET").unwrap_or_default()
    }

    /// What a user types to reach a table of this store.
    pub fn endpoint(&self, table: &str) -> String {
        match self.family() {
            Family::Postgres | Family::MySql => self.address().to_string(),
            Family::MongoDb => format!("{}?authSource=admin", self.address()),
            Family::Sqlite => format!("sqlite:{}", self.path(Self::SQLITE_FILE)),
            Family::Csv => self.url(&self.file_of(table)),
        }
    }

    fn file_of(&self, table: &str) -> String {
        format!("{table}.{}", self.engine.extension())
    }

    /// What a user types to reach a file of this store, which may be in its bucket.
    pub fn url(&self, file: &str) -> String {
        if self.engine == Engine::Minio {
            format!("s3://{}/{file}", self.bucket().name)
        } else {
            self.path(file)
        }
    }

    /// Writes a file where [`url`](Self::url) has it, and returns that.
    pub fn put(&self, file: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.folder.path().join(file);
        fs::create_dir_all(path.parent().expect("it is in a folder")).expect("the folder can be made");
        self.write_file(file, content);
        if self.engine == Engine::Minio {
            self.bucket().upload(&self.path(file), file);
        }
        self.url(file)
    }

    /// Brings a file from where [`url`](Self::url) has it into the store's folder, and returns its path.
    pub fn fetch(&self, file: &str) -> String {
        if self.engine == Engine::Minio {
            self.bucket().download(file, &self.path(file));
        }
        self.path(file)
    }

    /// The names in a folder of files, in order.
    pub fn names_in(&self, folder: &str) -> Vec<String> {
        let mut names = if self.engine == Engine::Minio {
            self.bucket().names_in(folder)
        } else {
            let entries = fs::read_dir(self.path(folder)).expect("the folder exists").flatten();
            entries.map(|entry| entry.file_name().to_string_lossy().into()).collect()
        };
        names.sort();
        names
    }

    pub fn bucket(&self) -> Bucket {
        Bucket {
            name: self.name.as_ref().expect("the store has a name").replace('_', "-"),
            server: self.address(),
        }
    }

    pub fn path(&self, file: &str) -> String {
        self.folder.path().join(file).to_str().expect("a path in UTF-8").into()
    }

    /// Writes a file in the store's folder and returns its path.
    pub fn write_file(&self, file: &str, content: impl AsRef<[u8]>) -> String {
        fs::write(self.path(file), content).expect("the file can be written");
        self.path(file)
    }

    pub fn read_file(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap_or_else(|error| panic!("cannot read {file}: {error}"))
    }

    /// Runs statements with the database's own client, and returns what it printed.
    #[track_caller]
    pub fn sql(&self, statements: &str) -> String {
        match self.try_sql(statements) {
            Ok(output) => output,
            Err(error) => panic!("{} refused: {error}", self.engine.name()),
        }
    }

    pub fn try_sql(&self, statements: &str) -> Result<String, String> {
        clients::output(self.client().command(self), statements)
    }

    pub fn query(&self, sql: &str) -> Vec<Vec<String>> {
        self.client().query(self, sql)
    }

    /// The result of a query with one column.
    pub fn list(&self, sql: &str) -> Vec<String> {
        self.query(sql).into_iter().flatten().collect()
    }

    /// The result of a query with one cell.
    #[track_caller]
    pub fn value(&self, sql: &str) -> String {
        let [value] = <[String; 1]>::try_from(self.list(sql)).expect("one value");
        value
    }

    /// Opens a connection that stays open.
    pub fn session(&self) -> Session {
        let child = self.client().command(self).stdin(Stdio::piped()).stdout(Stdio::null()).spawn();
        Session(child.expect("the client starts"))
    }

    #[track_caller]
    pub fn create(&self, table: &Table) {
        match self.family() {
            _ if self.engine.is_columnar() => {
                clients::columnar::create(self, &self.file_of(&table.name), table)
            }
            Family::Csv => {
                let content = if self.engine == Engine::Jsonl { table.jsonl() } else { table.csv() };
                self.put(&self.file_of(&table.name), content);
            }
            Family::MongoDb => drop(self.sql(&clients::mongodb::insert(table))),
            family => drop(self.sql(&(table.create_statement(family) + &table.insert_statements(family)))),
        }
    }

    /// Adds the rows to a table that exists.
    #[track_caller]
    pub fn insert(&self, table: &Table) {
        self.sql(&match self.family() {
            Family::MongoDb => clients::mongodb::insert(table),
            family => table.insert_statements(family),
        });
    }

    /// Brings the table's statistics, and with them its estimated size, up to date.
    pub fn analyze(&self, table: &str) {
        match self.family() {
            Family::Postgres => drop(self.sql(&format!("ANALYZE {table}"))),
            Family::MySql => drop(self.sql(&format!("ANALYZE TABLE {table}"))),
            Family::MongoDb | Family::Sqlite | Family::Csv => {}
        }
    }

    pub fn read(&self, table: &str) -> Rows {
        match self.family() {
            _ if self.engine.is_columnar() => clients::columnar::read(self, &self.file_of(table)),
            Family::Csv if self.engine == Engine::Jsonl => self.read_jsonl(table, &[]),
            Family::Csv => clients::csv::read(&self.fetch(&self.file_of(table))),
            _ => self.client().read(self, table),
        }
    }

    /// Runs lines of Python in a folder of Parquet or ORC, and returns what they print. They can use pyarrow,
    /// `read`, `write` and `EXTENSION`.
    #[track_caller]
    pub fn pyarrow(&self, lines: &str) -> String {
        clients::columnar::run(self, lines, "")
    }

    /// The columns named as `documents` keep their JSON text, even where that is a string or `null`.
    pub fn read_jsonl(&self, table: &str, documents: &[String]) -> Rows {
        clients::jsonl::read(&self.fetch(&self.file_of(table)), documents)
    }

    /// Asserts that the table has exactly these columns and rows.
    #[track_caller]
    pub fn assert_holds(&self, table: &Table) {
        let context = format!("{} in {}", table.name, self.engine.name());
        let mut found = match self.family() {
            Family::MongoDb => clients::mongodb::read_as(self, table),
            _ => self.read(&table.name),
        };
        if self.engine == Engine::Jsonl && found.cells.is_empty() {
            found.columns.clone_from(&table.rows.columns);
        }
        found.assert_equal(&table.rows, &table.rules(), &context);
    }

    /// The names of all tables in order. In a folder every file counts, without its extension.
    pub fn tables(&self) -> Vec<String> {
        let mut names = if self.family() == Family::Csv {
            self.names_in("").iter().map(|name| name.trim_end_matches(&self.file_of("")).into()).collect()
        } else {
            self.list(self.client().tables_query())
        };
        names.retain(|name| name != Self::FINISHED_APPENDS);
        names.sort();
        names
    }

    pub fn key(&self, table: &str) -> Vec<String> {
        self.list(&self.client().key_query(&self.family().quote_text(table)))
    }

    /// Every definition in the database, to compare before and after a run.
    pub fn schema(&self) -> Vec<String> {
        let mut lines = self.client().schema(self);
        lines.retain(|line| !line.contains(Self::FINISHED_APPENDS));
        lines.sort();
        lines
    }

    #[track_caller]
    pub fn assert_schema(&self, expected: &[String]) {
        let found = self.schema();
        let lost: Vec<_> = expected.iter().filter(|line| !found.contains(line)).collect();
        let gained: Vec<_> = found.iter().filter(|line| !expected.contains(line)).collect();
        assert!(found == expected, "the schema changed\nlost: {lost:#?}\ngained: {gained:#?}");
    }

    /// What every connection to this database is running, the judges' own aside.
    pub fn activity(&self) -> Vec<String> {
        self.list(if self.family() == Family::Postgres {
            "SELECT query FROM pg_stat_activity WHERE datname = current_database() \
             AND backend_type = 'client backend' AND application_name <> 'judge'"
        } else {
            "SELECT info FROM information_schema.processlist WHERE db = DATABASE() AND host <> 'localhost' \
             AND id <> CONNECTION_ID()"
        })
    }

    /// Creates this store's one extra login, with no rights yet.
    pub fn add_user(&self, password: &str) -> Address {
        let address = self.address();
        let (user, literal) = (address.database.clone(), self.family().quote_text(password));
        let clause = if self.family() == Family::Postgres { "PASSWORD" } else { "IDENTIFIED BY" };
        self.sql(&format!("CREATE USER {user} {clause} {literal}"));
        Address { user, password: password.into(), ..address }
    }

    fn client(&self) -> &'static dyn Client {
        clients::of(self.family())
    }

    pub(crate) fn client_program(&self) -> Command {
        let mut command = Command::new(self.engine.client().expect("the test declares its engines"));
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command
    }
}

impl Drop for Store {
    /// Best effort: a failure here must not hide the test's own.
    fn drop(&mut self) {
        if self.engine == Engine::Minio {
            self.bucket().remove();
        }
        let Some(name) = self.name.take() else { return };
        let mut statements = match self.family() {
            Family::Postgres => format!("DROP DATABASE {name} WITH (FORCE);"),
            Family::MySql => format!("SET lock_wait_timeout = 10; DROP DATABASE {name};"),
            Family::MongoDb => return drop(self.try_sql(&format!("drop_database({name:?})"))),
            Family::Sqlite | Family::Csv => return,
        };
        if thread::panicking() && self.family() == Family::MySql {
            let sessions =
                self.try_sql(&format!("SELECT id FROM information_schema.processlist WHERE db = '{name}'"));
            for id in sessions.unwrap_or_default().lines() {
                drop(self.try_sql(&format!("KILL {id}")));
            }
        }
        statements += &format!("DROP USER IF EXISTS {name}");
        drop(self.try_sql(&statements));
    }
}

/// A client that runs statements as they are sent, until it is dropped.
pub struct Session(Child);

impl Session {
    /// Returns without waiting for the statement to finish.
    pub fn send(&mut self, statement: &str) {
        let input = self.0.stdin.as_mut().expect("the client reads a pipe");
        input.write_all(format!("{statement};\n").as_bytes()).expect("the client has met no error");
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        drop(self.0.kill());
        drop(self.0.wait());
    }
}
