//! A sink that is a [`Store`] on a server.

use rowferry_testkit::{Address, Engine, Family, Rows, Run, Store, wait_until};

use super::trial::{Sink, WAYS, Way, copy_bulky, old_rows};
use crate::jdbc::driven_at;

pub struct Stored<'a> {
    pub store: &'a Store,
    /// How the runs log in.
    pub login: Address,
    /// Whether they go through a JDBC driver.
    pub is_driven: bool,
}

impl<'a> Stored<'a> {
    pub fn new(store: &'a Store) -> Self {
        Self { store, login: store.address(), is_driven: false }
    }

    fn is_bucket(&self) -> bool {
        self.store.engine == Engine::Minio
    }
}

impl Sink for Stored<'_> {
    fn address(&self) -> Address {
        self.login.clone()
    }

    fn run(&self, source: &Store, address: &Address) -> Run {
        let to = |sink: &str| copy_bulky(&source.endpoint(""), sink);
        match self.store.family() {
            _ if self.is_bucket() => to(&self.store.endpoint("bulky")).by_way_of(address),
            _ if self.is_driven => to(&driven_at(address)).with_drivers(),
            Family::MongoDb => to(&format!(
                "{address}?authSource=admin&directConnection=true&serverSelectionTimeoutMS=10000"
            )),
            _ => to(&address.to_string()),
        }
    }

    fn prepare(&self, way: Way) {
        let (store, owner) = (self.store, &self.login.user);
        let drop = "DROP TABLE IF EXISTS bulky";
        let (removal, index) = match store.family() {
            Family::Postgres => {
                (drop, format!("CREATE INDEX fillers ON bulky (filler); ALTER TABLE bulky OWNER TO {owner}"))
            }
            Family::MySql => (drop, "CREATE INDEX fillers ON bulky (filler(20))".into()),
            Family::Sqlite => (drop, "CREATE INDEX fillers ON bulky (filler)".into()),
            Family::MongoDb => ("db.bulky.drop()", "db.bulky.create_index('filler')".into()),
            Family::Csv => return store.create(&old_rows()),
        };
        store.sql(removal);
        if !way.creates {
            store.create(&old_rows());
            store.sql(&index);
        }
    }

    fn rows(&self) -> Rows {
        self.store.read("bulky").select(&["id", "filler"])
    }

    fn schema(&self) -> Vec<String> {
        match self.store.engine {
            Engine::Minio => self.store.tables(),
            _ => self.store.schema(),
        }
    }

    fn settle(&self) {
        if self.store.engine.is_server() {
            wait_until("the server has noticed", || self.store.activity().is_empty());
        }
    }

    fn ways(&self) -> &'static [Way] {
        if self.is_bucket() { &[Way { options: &["--mode=complete"], creates: false }] } else { &WAYS }
    }

    fn most_points(&self) -> usize {
        // Its DDL is slow.
        if self.store.engine == Engine::OceanBase { 1 } else { usize::MAX }
    }
}
