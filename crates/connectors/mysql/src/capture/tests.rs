//! Statements and events that no server would log must not bring the stream down.

use proptest::prelude::*;
use rowferry_core::Result;
use rowferry_core::change::Alteration;

use super::ddl::{Altered, Collations, Creation, Logged, Statement, altered, created};
use super::gtid::Gtids;
use super::log::{Event, Gatherer, Query, Replay, RowsHead, RowsKind, Step, kind};
use super::position::{Place, Spot};
use super::rows::{Pages, Plan, Scratch};
use super::shape::Shape;
use crate::protocol::Fields;
use crate::server::Server;

struct Ascii;

impl Collations for Ascii {
    fn of_charset(&mut self, charset: &str) -> Result<String> {
        Ok(format!("{charset}_general_ci"))
    }
}

impl Pages for Ascii {
    fn page(&mut self, _: &str, _: &[u8]) -> Result<Vec<Option<char>>> {
        Ok(('\0'..='\x7f').map(Some).collect())
    }
}

fn run(shape: &Shape, text: &str) -> Altered {
    let (server, logged) = (Server::mariadb([10, 11, 0]), Logged { text: text.into(), ..Logged::default() });
    let outcome = match logged.parse(&server) {
        Statement::Create { table, creation: Creation::Steps(steps), .. } => {
            created(&table, "latin1_bin", &steps, &logged, &server, &mut Ascii)
        }
        Statement::Alter { table, steps, .. } => altered(&table, shape, &steps, &logged, &server, &mut Ascii),
        _ => Ok(Altered::default()),
    };
    outcome.unwrap()
}

fn table(columns: &str) -> Shape {
    run(&Shape::default(), &format!("CREATE TABLE t ({columns})")).shape.unwrap()
}

#[test]
fn clauses_name_old_columns_and_new_places() {
    let shape = table("a int KEY, b char(2), c int");
    let outcome = run(&shape, "ALTER TABLE t ADD c text AFTER z, DROP c, CHANGE b z varchar(3) FIRST");
    let fields = outcome.shape.unwrap().fields;
    let names: Vec<&str> = fields.iter().map(|field| &*field.name).collect();
    assert_eq!((names, outcome.doubt), (vec!["z", "a", "c"], None));
    let renamed = Alteration::Renamed { from: "b".into(), to: "z".into() };
    let [dropped, widened, added] =
        [Alteration::Dropped("c".into()), Alteration::Widened("z".into()), Alteration::Added("c".into())];
    assert_eq!(outcome.alterations, [dropped, renamed, widened, added]);
}

#[test]
fn what_may_change_a_value_is_doubted() {
    let shape =
        table("a int KEY, b varchar(5), c int, d enum('x', 'y'), e float, f binary(2), g set('x', 'y')");
    #[rustfmt::skip]
    let clauses = [
        "MODIFY b char(5)", "MODIFY b varchar(4)", "MODIFY c int NOT NULL", "MODIFY c int unsigned", "MODIFY d enum('x')",
        "MODIFY e double", "MODIFY f binary(3)", "MODIFY g set('y', 'x')", "MODIFY a int AUTO_INCREMENT", "DROP PRIMARY KEY",
        "DROP a", "CHANGE b c varchar(5), CHANGE c b int", "ADD n int AS (a + 1)", "ADD n datetime DEFAULT NOW()",
        "ADD n timestamp NULL DEFAULT '2020-01-01 00:00:00'", "ADD n int, ALTER n SET DEFAULT 1", "ADD n int DEFAULT 1.5",
        "CONVERT TO CHARACTER SET ascii", "ENGINE = BLACKHOLE", "DISCARD TABLESPACE", "DROP PARTITION a, b", "ADD n newtype",
    ];
    for clause in clauses {
        assert!(run(&shape, &format!("ALTER TABLE t {clause}")).doubt.is_some(), "{clause}");
    }
}

/// Declarations, with their types and details in a table map.
#[rustfmt::skip]
const COLUMNS: &[(&str, u8, &[u8])] = &[
    ("mediumint", 9, &[]), ("bigint unsigned", 8, &[]), ("year", 13, &[]), ("double(9,2)", 5, &[8]),
    ("decimal(38,9)", 246, &[38, 9]), ("decimal(65,30)", 246, &[65, 30]), ("date", 10, &[]), ("time(1)", 19, &[1]),
    ("time(6)", 19, &[6]), ("datetime(3)", 18, &[3]), ("datetime(6)", 18, &[6]), ("timestamp(6)", 17, &[6]),
    ("bit(10)", 16, &[2, 1]), ("enum('a')", 254, &[247, 1]), ("set('a')", 254, &[248, 8]), ("inet6", 254, &[254, 16]),
    ("char(4) charset utf16", 254, &[254, 16]), ("varchar(9) charset gb18030", 15, &[36, 0]),
    ("tinyblob compressed", 140, &[1]), ("json", 245, &[1]),
];

#[rustfmt::skip]
const WORDS: &[&str] = &[
    "ADD", "DROP", "MODIFY", "CHANGE", "RENAME", "COLUMN", "TO", "a", "b", "`", "'", "\\", "'é'", "''", "(", ")", "(", ")", ",",
    ".", "-", "0", "1e", "4294967295", "9.5", "int", "decimal", "bit", "binary", "enum", "text", "time", "double", "DEFAULT",
    "NOT NULL", "FIRST", "AFTER", "PRIMARY KEY", "FOREIGN KEY", "REFERENCES", "CHECK", "CONVERT TO", "CHARSET", "/*!", "/*", "*/",
];

fn bytes(most: usize) -> impl Strategy<Value = Vec<u8>> {
    prop::collection::vec(prop_oneof![0..4u8, 0..24u8, any::<u8>()], 0..most)
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(3000))]

    #[test]
    fn fuzz_statements(
        start in prop::sample::select(&["ALTER TABLE t", "ALTER TABLE t ADD n", "ALTER TABLE t MODIFY a", "CREATE TABLE t (", ""][..]),
        words in prop::collection::vec(prop::sample::select(WORDS), 0..9),
    ) {
        run(&table("a int, b text"), &format!("{start} {}", words.join(" ")));
    }

    #[test]
    fn fuzz_rows_and_maps((declared, log_type, details) in prop::sample::select(COLUMNS), row in bytes(60), noise in bytes(12)) {
        let (shape, mut scratch) = (table(&format!("a {declared}")), Scratch::default());
        let map = [&[1, log_type, details.len() as u8], details, &[1]].concat();
        let true_plan = Plan::new(&map, &shape).unwrap().unwrap();
        let others = [[&map[..], &noise].concat(), [&map[..3], &noise].concat(), noise];
        for plan in others.iter().filter_map(|map| Plan::new(map, &shape).ok()?.ok()).chain([true_plan]) {
            for start in [&[0][..], &[0, row.len() as u8]] {
                drop(plan.read(&mut Fields(&[start, &row].concat()), &[0xff; 32], &mut scratch, &mut Ascii, |_| {}));
            }
        }
    }

    #[test]
    fn fuzz_runs_of_events(events in prop::collection::vec((prop_oneof![0..44u8, 160..173u8], bytes(60)), 0..8)) {
        let (mut gatherer, mut replay) = (Gatherer::new(Place::default()), Replay::default());
        for (kind, body) in [(kind::MARIADB_GTID, vec![0; 19])].iter().chain(&events) {
            let event = Event { kind: *kind, timestamp: u32::MAX, body, ..Event::default() };
            drop(gatherer.push(&event, &Spot::default(), |_| true));
            drop(Query::parse(&event).map(|query| query.variables()));
            drop(RowsHead::parse(&event, RowsKind::of(*kind).unwrap_or(RowsKind::Update), &mut Vec::new()));
            drop(Gtids::decode(body).map(|gtids| gtids.to_string()));
        }
        replay.begin(&mut gatherer.work, None);
        while !matches!(replay.next(std::time::Duration::ZERO).unwrap(), Step::Done) {}
    }
}

#[test]
fn incidents_and_unknown_events_are_fatal() {
    for (kind, flags, is_fatal) in
        [(kind::INCIDENT, 0, true), (99, 0, true), (99, 0x80, false), (30, 0, true)]
    {
        let event = Event { kind, flags, body: &[0; 20], ..Event::default() };
        let outcome = Gatherer::new(Place::default()).push(&event, &Spot::default(), |_| true);
        assert_eq!(outcome.is_err_and(|error| !error.is_transient()), is_fatal, "{kind}");
    }
}
