//! The faults that a real server has to bring about.

use rowferry_testkit::{Address, Engine, Family, PrivateServer, Session, Store, wait_until};

use super::store::Stored;
use super::trial::Trial;

pub fn crash(source: &Store, shared: Stored<'_>) {
    let server = PrivateServer::start(shared.store.engine);
    let store = server.store();
    if store.family() == Family::MySql {
        store.sql("SET GLOBAL innodb_flush_log_at_trx_commit = 1");
    }
    let sink = Stored { is_driven: shared.is_driven, ..Stored::new(&store) };
    // A replica set takes long to elect its primary.
    let count = if store.family() == Family::MongoDb { 1 } else { 2 };
    Trial::new(source, &sink).at_points(count, &[], |_, proxy, running| {
        server.crash();
        proxy.cut();
        running.finish()
    });
}

/// A login with the rights to load, and what gives them or takes them away.
fn loader(store: &Store) -> (Address, Box<dyn Fn(bool) + '_>) {
    const PASSWORD: &str = "a password of the test";
    let database = store.address().database;
    let on = |object: &str| {
        [format!("REVOKE ALL ON {object} FROM {database}"), format!("GRANT ALL ON {object} TO {database}")]
    };
    let (login, statements) = match store.family() {
        Family::Csv => {
            let login = store.bucket().add_user(&["s3:*"]);
            let user = login.user.clone();
            return (login, Box::new(move |has_rights| store.bucket().entitle(&user, has_rights)));
        }
        Family::Postgres => {
            store.sql("REVOKE ALL ON SCHEMA public FROM PUBLIC");
            (store.add_user(PASSWORD), on("SCHEMA public"))
        }
        Family::MongoDb => {
            store.sql(&format!("client.admin.command('createUser', db.name, pwd='{PASSWORD}', roles=[])"));
            let statements = ["revokeRolesFromUser", "grantRolesToUser"].map(|command| {
                format!("client.admin.command('{command}', db.name, roles=[{{'role': 'readWrite', 'db': db.name}}])")
            });
            (Address { user: database.clone(), password: PASSWORD.into(), ..store.address() }, statements)
        }
        _ => (store.add_user(PASSWORD), on(&format!("{database}.*"))),
    };
    if store.engine == Engine::OceanBase {
        // To get past the lock of a session that was cut off.
        store.sql(&format!("GRANT PROCESS ON *.* TO {database}"));
    }
    store.sql(&statements[1]);
    (login, Box::new(move |has_rights| drop(store.sql(&statements[usize::from(has_rights)]))))
}

/// MySQL and MariaDB take a right on a database only from new sessions, and S3 only from new requests, so their
/// connections are cut as well.
pub fn lost_right(source: &Store, sink: Stored<'_>) {
    let (family, (login, entitle)) = (sink.store.family(), loader(sink.store));
    let count = if sink.store.engine.is_server() { 5 } else { 1 };
    let sink = Stored { login, ..sink };
    Trial::new(source, &sink).at_points(count, &["--retries=1"], |_, proxy, running| {
        entitle(false);
        if matches!(family, Family::MySql | Family::Csv) {
            proxy.cut()
        } else {
            proxy.release()
        }
        let outcome = running.finish();
        entitle(true);
        outcome
    });
}

/// The lock is kept until the run has ended.
pub fn held_lock(source: &Store, sink: Stored<'_>) {
    let errors = Trial::new(source, &sink).at_points(1, &["--retries=0"], |trial, proxy, running| {
        let _holder = (!trial.way.creates).then(|| lock(sink.store));
        proxy.release();
        running.finish()
    });
    assert_blame_a_lock(&errors);
}

#[track_caller]
fn assert_blame_a_lock(errors: &[String]) {
    assert!(errors.iter().all(|error| error.contains("lock")), "{errors:?}");
}

/// Returns once the table is locked, or the lock is awaited.
fn lock(store: &Store) -> Session {
    let is_listed = |query: &str| !store.list(query).is_empty();
    let (lock, is_held): (_, &dyn Fn() -> bool) = match store.family() {
        Family::Postgres => ("BEGIN; LOCK bulky", &|| {
            is_listed(
                "SELECT pid FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE datname = current_database() \
                 AND application_name = 'judge' AND mode = 'AccessExclusiveLock' AND locktype = 'relation'",
            )
        }),
        _ if store.engine == Engine::OceanBase => ("BEGIN; SELECT id FROM bulky FOR UPDATE", &|| {
            store.try_sql("SELECT id FROM bulky FOR UPDATE NOWAIT").is_err()
        }),
        _ => ("LOCK TABLES bulky WRITE; DO GET_LOCK(DATABASE(), 0)", &|| {
            is_listed(
                "SELECT id FROM information_schema.processlist \
                 WHERE db = DATABASE() AND (state LIKE '%lock%' OR id = IS_USED_LOCK(DATABASE()))",
            )
        }),
    };
    let mut session = store.session();
    session.send(lock);
    wait_until("the lock is held or awaited", is_held);
    session
}

/// MongoDB's lock for backups holds a whole server, and only the inactivity timeout limits a wait for it.
pub fn backup_lock(source: &Store) {
    let server = PrivateServer::start(Engine::MongoDb);
    let store = server.store();
    let options = ["--retries=0", "--inactivity-timeout=3"];
    let errors = Trial::new(source, &Stored::new(&store)).at_points(1, &options, |_, proxy, running| {
        store.sql("client.admin.command('fsync', lock=True)");
        proxy.release();
        let outcome = running.finish();
        store.sql("client.admin.command('fsyncUnlock')");
        outcome
    });
    assert_blame_a_lock(&errors);
}
