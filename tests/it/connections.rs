//! TLS, logins and sockets.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use rowferry_testkit::{Address, Engine, Family, Proxy, Run, Store, Topic, rowferry, tls_file};

use crate::fixtures::people;

/// A value to look for on the wire.
const MARKER: &str = "plain to see";
const AWKWARD_PASSWORD: &str = "p@ss:/w?rd#%41&=+ '\"\\$é";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Expect {
    Plain,
    Encrypted,
    Refused,
}

/// The mode for PostgreSQL and for MySQL, the CA, whether the certificate names the host, and the result.
const TLS_CASES: &[([&str; 2], Option<&str>, bool, Expect)] = &[
    (["disable", "DISABLED"], None, true, Expect::Plain),
    (["", ""], None, true, Expect::Encrypted),
    (["prefer", "PREFERRED"], None, true, Expect::Encrypted),
    (["require", "REQUIRED"], None, false, Expect::Encrypted),
    (["verify-ca", "VERIFY_CA"], Some("ca.crt"), false, Expect::Encrypted),
    (["verify-ca", "VERIFY_CA"], Some("other-ca.crt"), true, Expect::Refused),
    (["verify-full", "VERIFY_IDENTITY"], Some("ca.crt"), true, Expect::Encrypted),
    (["verify-full", "VERIFY_IDENTITY"], Some("ca.crt"), false, Expect::Refused),
    (["verify-full", "VERIFY_IDENTITY"], Some("other-ca.crt"), true, Expect::Refused),
    (["verify-full", "VERIFY_IDENTITY"], None, true, Expect::Refused),
];

pub fn register(topic: &mut Topic) {
    let csv = &[Engine::Csv];
    topic.routes("tls_modes", Engine::SERVERS, csv, tls_modes);
    topic.routes("tls_by_host_name", Engine::SERVERS, csv, tls_by_host_name);
    topic.routes("require_with_a_root_certificate_verifies", Engine::POSTGRES, csv, require_with_a_root);
    topic.routes("client_certificate", Engine::SERVERS, csv, client_certificate);
    topic.routes("required_tls_never_falls_back", Engine::PLAIN, csv, never_falls_back);
    topic.routes("first_login_with_an_awkward_password", Engine::SERVERS, csv, first_login);
    topic.routes("password_from_the_environment", Engine::SERVERS, csv, from_the_environment);
    topic.routes("password_file", Engine::POSTGRES, csv, password_file);
    topic.routes("unix_socket", Engine::SERVERS, csv, unix_socket);
    topic.routes("jdbc_url", Engine::SERVERS, csv, jdbc_url);
}

fn read_from(url: &str, sink: &Store) -> Run {
    rowferry().args(["copy", url, &sink.endpoint("people"), "--table", "people"]).mode("complete")
}

/// Asserts that the run delivers the row that [`prepare`] wrote.
#[track_caller]
fn delivers(run: Run, sink: &Store) {
    drop(fs::remove_file(sink.endpoint("people")));
    run.succeeds();
    sink.assert_holds(&people(&[(1, MARKER)]));
}

fn prepare(server: &Store) {
    server.create(&people(&[(1, MARKER)]));
}

fn pick<'a>(server: &Store, [postgres, mysql]: [&'a str; 2]) -> &'a str {
    if server.family() == Family::Postgres { postgres } else { mysql }
}

/// A URL with the TLS parameters of the server's own client. `files` pairs a parameter with a file.
fn with_tls(server: &Store, address: &Address, mode: [&str; 2], files: &[([&str; 2], &str)]) -> String {
    if mode[0].is_empty() {
        return address.to_string();
    }
    let files =
        files.iter().map(|&(parameter, file)| format!("&{}={}", pick(server, parameter), tls_file(file)));
    format!(
        "{address}?{}={}{}",
        pick(server, ["sslmode", "ssl-mode"]),
        pick(server, mode),
        files.collect::<String>()
    )
}

const CA: [&str; 2] = ["sslrootcert", "ssl-ca"];
const VERIFY_ALL: [&str; 2] = ["verify-full", "VERIFY_IDENTITY"];

fn tls_modes(server: &Store, sink: &Store) {
    prepare(server);
    for &(mode, authority, is_named, expect) in TLS_CASES {
        let proxy = Proxy::listening_on(if is_named { "127.0.0.1" } else { "127.0.0.2" }, server);
        let files: Vec<_> = authority.map(|file| (CA, file)).into_iter().collect();
        let run = read_from(&with_tls(server, &proxy.address, mode, &files), sink);
        if expect == Expect::Refused {
            run.fails_naming(&["certificate"]);
        } else {
            delivers(run, sink);
        }
        assert_eq!(proxy.saw(MARKER), expect == Expect::Plain, "{mode:?}");
        assert!(!proxy.saw(&proxy.address.password), "{mode:?} sent the password in the clear");
    }
}

fn tls_by_host_name(server: &Store, sink: &Store) {
    prepare(server);
    let address = Address { host: "localhost".into(), ..server.address() };
    delivers(read_from(&with_tls(server, &address, VERIFY_ALL, &[(CA, "ca.crt")]), sink), sink);
    read_from(&with_tls(server, &address, VERIFY_ALL, &[(CA, "absent.crt")]), sink)
        .fails_naming(&["absent.crt"]);
}

/// As libpq does.
fn require_with_a_root(server: &Store, sink: &Store) {
    prepare(server);
    let url = with_tls(server, &server.address(), ["require"; 2], &[(CA, "other-ca.crt")]);
    read_from(&url, sink).fails_naming(&["certificate"]);
}

fn client_certificate(server: &Store, sink: &Store) {
    prepare(server);
    let address =
        Address { user: "rowferry_certificate".into(), password: String::new(), ..server.address() };
    let files =
        [(CA, "ca.crt"), (["sslcert", "ssl-cert"], "client.crt"), (["sslkey", "ssl-key"], "client.key")];
    delivers(read_from(&with_tls(server, &address, VERIFY_ALL, &files), sink), sink);
    read_from(&with_tls(server, &address, VERIFY_ALL, &files[..1]), sink).fails_naming(&["certificate"]);
}

fn never_falls_back(server: &Store, sink: &Store) {
    prepare(server);
    let proxy = Proxy::new(server);
    read_from(&with_tls(server, &proxy.address, ["REQUIRED"; 2], &[]), sink).fails_naming(&["TLS"]);
    assert!(!proxy.saw(&proxy.address.database), "the login went out unencrypted");
    delivers(read_from(&with_tls(server, &proxy.address, ["PREFERRED"; 2], &[]), sink), sink);
}

fn add_reader(server: &Store) -> Address {
    prepare(server);
    let reader = server.add_user(AWKWARD_PASSWORD);
    server.sql(&format!("GRANT SELECT ON people TO {}", reader.user));
    reader
}

/// MySQL caches no password that was just set, so the first login takes the long way: inside TLS, or
/// without it under the server's RSA key. The second is answered from the cache.
fn first_login(server: &Store, sink: &Store) {
    let reader = add_reader(server);
    for mode in [["disable", "DISABLED"], ["require", "REQUIRED"]] {
        let clause = pick(server, ["PASSWORD", "IDENTIFIED BY"]);
        server.sql(&format!(
            "ALTER USER {} {clause} {}",
            reader.user,
            server.family().quote_text(AWKWARD_PASSWORD)
        ));
        for _ in 0..2 {
            let proxy = Proxy::new(server);
            let address = Address { port: proxy.address.port, ..reader.clone() };
            delivers(read_from(&with_tls(server, &address, mode, &[]), sink), sink);
            assert!(!proxy.saw(AWKWARD_PASSWORD), "the password went out in the clear");
        }
    }
}

fn from_the_environment(server: &Store, sink: &Store) {
    let reader = add_reader(server);
    let variable = pick(server, ["PGPASSWORD", "MYSQL_PWD"]);
    let without_password = Address { password: String::new(), ..reader.clone() }.to_string();
    delivers(read_from(&without_password, sink).env(variable, AWKWARD_PASSWORD), sink);
    delivers(read_from(&reader.to_string(), sink).env(variable, "the URL wins"), sink);
    read_from(&without_password, sink).fails_naming(&["password"]);
}

fn password_file(server: &Store, sink: &Store) {
    let Address { user, host, port, .. } = add_reader(server);
    let escaped = AWKWARD_PASSWORD.replace('\\', "\\\\").replace(':', "\\:");
    let lines = format!(
        "# comment\n{host}:{port}:another:{user}:wrong\n{host}:{port}:*:{user}:{escaped}\n*:*:*:*:wrong\n"
    );
    let file = server.write_file(".pgpass", lines);
    fs::set_permissions(&file, Permissions::from_mode(0o600)).unwrap();
    let url = Address { user, password: String::new(), ..server.address() }.to_string();
    delivers(read_from(&url, sink).env("HOME", &server.path("")), sink);
    delivers(read_from(&url, sink).env("PGPASSFILE", &file), sink);

    // Like libpq, it ignores a file that others can read.
    fs::set_permissions(&file, Permissions::from_mode(0o644)).unwrap();
    read_from(&url, sink).env("PGPASSFILE", &file).fails_naming(&["password"]);
}

fn unix_socket(server: &Store, sink: &Store) {
    let url = format!("{}?{}={}", server.address(), pick(server, ["host", "socket"]), server.socket());
    let query = pick(
        server,
        [
            "SELECT coalesce(inet_client_addr()::text, 'localhost') AS client",
            "SELECT host AS client FROM information_schema.processlist WHERE id = CONNECTION_ID()",
        ],
    );
    read_from(&url, sink).args(["--query", query]).succeeds();
    assert_eq!(sink.read("people").cells, [["localhost"]]);
}

fn jdbc_url(server: &Store, sink: &Store) {
    prepare(server);
    let address = server.address();
    let url = format!("{}?user={}&password={}", address.jdbc(), address.user, address.password);
    delivers(read_from(&url, sink), sink);
}
