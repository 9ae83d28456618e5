//! Random changes must leave what applying them one by one to a list of rows does, with the same conflicts.

use std::collections::BTreeMap;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use rowferry_core::OnConflict;
use rowferry_core::change::{Op, SinkCascade};
use rowferry_core::design::Action;
use rowferry_testkit::{Engine, Store, Topic};

use super::direct::{Cells, Log, Tally, whole, with_writer, with_writer_at};
use super::{ENGINES, owner};
use crate::follow::listed;

/// The number of changes and of keys in each group: too few for temporary tables, and plenty.
const GROUPS: [(usize, i64); 6] = [(3, 4), (12, 5), (40, 12), (600, 300), (25, 6), (900, 2000)];

pub fn register(topic: &mut Topic) {
    for (name, key) in [("keyed", ", PRIMARY KEY (id)"), ("unindexed", ""), ("keyless", "")] {
        topic.each(&format!("apply_conflicts_are_as_in_order_{name}"), ENGINES, move |sink| {
            conflicts(sink, key, name != "keyless", OnConflict::SourceWins);
            conflicts(sink, key, name != "keyless", OnConflict::TargetWins);
        });
    }
    topic.each("apply_unique_values_change_hands", ENGINES, unique_values_change_hands);
    topic.each("apply_cascades_are_as_in_order", ENGINES, |sink| cascades(sink, &sink.endpoint(""), ""));
    topic.each("apply_cascades_meet_the_sinks_own", &[Engine::Postgres], |sink| {
        cascades(sink, &owner(sink), "ON DELETE CASCADE ON UPDATE CASCADE")
    });
}

fn random(seed: u8) -> TestRng {
    TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32])
}

type Values = [Option<i64>; 3];

/// A table of `id`, `a` and `b`. The sink's own column `mark` is lost if a row is replaced.
#[derive(Default)]
struct Model {
    rows: Vec<(Values, Option<i64>)>,
    has_key: bool,
    source_wins: bool,
    tally: Tally,
}

fn overlay(values: &mut Values, cells: &Cells) {
    values.iter_mut().zip(cells).for_each(|(value, cell)| *value = cell.unwrap_or(*value));
}

impl Model {
    fn find(&self, cells: &Cells) -> Option<usize> {
        let width = if self.has_key { 1 } else { 3 };
        self.rows.iter().position(|(values, _)| (0..width).all(|part| Some(values[part]) == cells[part]))
    }

    fn insert(&mut self, cells: &Cells) -> bool {
        let found = self.find(cells).filter(|_| self.has_key);
        match found {
            Some(row) if self.source_wins => overlay(&mut self.rows[row].0, cells),
            Some(_) => {}
            None => self.rows.push((std::array::from_fn(|part| cells[part].flatten()), None)),
        }
        found.is_some()
    }

    fn apply(&mut self, op: Op, before: &Cells, after: &Cells) {
        if op == Op::Insert {
            self.tally.present += u64::from(self.insert(after));
            return;
        }
        let Some(row) = self.find(if before.is_empty() { after } else { before }) else {
            let known = |(part, cell): (usize, &Option<_>)| cell.or(before.get(part).copied().flatten());
            let merged: Cells = after.iter().enumerate().map(known).collect();
            match op == Op::Update && self.source_wins {
                true if merged.contains(&None) => return self.tally.rejected += 1,
                true => drop(self.insert(&merged)),
                false => {}
            }
            return self.tally.missing += 1;
        };
        let occupant = (op == Op::Update && self.has_key)
            .then(|| self.find(after))
            .flatten()
            .filter(|&other| other != row);
        self.tally.present += u64::from(occupant.is_some());
        if occupant.is_none() || self.source_wins {
            overlay(&mut self.rows[row].0, after);
            occupant.or((op == Op::Delete).then_some(row)).map(|gone| self.rows.swap_remove(gone));
        }
    }

    #[track_caller]
    fn assert_equal(&self, sink: &Store, table: &str) {
        let spell = |value: &Option<i64>| value.map_or("NULL".to_owned(), |value| value.to_string());
        // Which of two equal rows is meant is not defined.
        let row = |(values, mark): &(Values, Option<i64>)| {
            values.iter().chain(self.has_key.then_some(mark)).map(spell).collect::<Vec<_>>().join(",")
        };
        let mut expected: Vec<String> = self.rows.iter().map(row).collect();
        let found = listed(
            sink,
            &format!("SELECT id, a, b{} FROM {table}", if self.has_key { ", mark" } else { "" }),
        );
        let mut found: Vec<&str> = found.split_whitespace().collect();
        expected.sort();
        found.sort_unstable();
        assert_eq!(found, expected);
    }

    fn mark(&mut self, sink: &Store, table: &str) {
        if self.has_key {
            sink.sql(&format!("UPDATE {table} SET mark = id"));
            self.rows.iter_mut().for_each(|(values, mark)| *mark = values[0]);
        }
    }
}

/// In every other group, changes name rows with no regard to what the sink has.
fn conflicts(sink: &Store, key: &str, has_key: bool, on_conflict: OnConflict) {
    let source_wins = on_conflict == OnConflict::SourceWins;
    let (table, mark) =
        (format!("t_{source_wins}"), if has_key || source_wins { ", mark bigint" } else { "" });
    sink.sql(&format!("CREATE TABLE {table} (id bigint NOT NULL, a bigint, b bigint{mark}{key})"));
    let (mut model, mut rng) =
        (Model { has_key, source_wins, ..Model::default() }, random(source_wins.into()));
    with_writer(sink, on_conflict, |direct| {
        direct.open(0, &table, &["id", "a", "b"], if has_key { &[0] } else { &[] }, &[]);
        for (number, (count, keys)) in GROUPS.into_iter().flat_map(|group| [group; 2]).enumerate() {
            let (mut log, is_in_step) = (Log::default(), number % 2 == 0);
            let row = |rng: &mut TestRng| -> Cells {
                let value = |rng: &mut TestRng| Some(Some(rng.random_range(0..3)).filter(|value| *value > 0));
                vec![Some(Some(rng.random_range(0..keys))), value(rng), value(rng)]
            };
            for _ in 0..count {
                let op = [Op::Insert, Op::Insert, Op::Update, Op::Update, Op::Delete][rng.random_range(0..5)];
                let (mut before, mut after) = (row(&mut rng), row(&mut rng));
                if !model.rows.is_empty() && (is_in_step || rng.random()) {
                    before = model.rows[rng.random_range(0..model.rows.len())].0.map(Some).into();
                }
                let keeps_key = op == Op::Update && rng.random_bool(0.7);
                after[0] = if keeps_key { before[0] } else { after[0] };
                let is_taken = has_key && op != Op::Delete && !keeps_key && model.find(&after).is_some();
                if is_in_step && (is_taken || op != Op::Insert && model.find(&before).is_none()) {
                    continue;
                }
                if op == Op::Update && rng.random_bool(if model.find(&before).is_some() { 0.3 } else { 0.02 })
                {
                    after[2] = None;
                }
                if has_key {
                    before[1..].fill(None);
                }
                before.truncate(if op == Op::Insert || has_key && keeps_key { 0 } else { 3 });
                after.truncate(if op == Op::Delete { 0 } else { 3 });
                log.add(0, op, &before, &after);
                model.apply(op, &before, &after);
            }
            assert_eq!(direct.commit(&log), std::mem::take(&mut model.tally), "group {number}");
            model.assert_equal(sink, &table);
            model.mark(sink, &table);
        }
    });
}

fn unique_values_change_hands(sink: &Store) {
    sink.sql("CREATE TABLE t (id bigint PRIMARY KEY, a bigint UNIQUE, b bigint, mark bigint)");
    let (mut model, mut rng) = (Model { has_key: true, source_wins: true, ..Model::default() }, random(2));
    with_writer(sink, OnConflict::SourceWins, |direct| {
        direct.open(0, "t", &["id", "a", "b"], &[0], &[]);
        for (count, keys) in GROUPS {
            let mut log = Log::default();
            for _ in 0..count {
                let [id, a] = [0; 2].map(|_| rng.random_range(0..keys));
                let after = whole([id, a, 0]);
                let (op, before, after) = match model.find(&after) {
                    _ if model.rows.iter().any(|(values, _)| values[1] == Some(a)) => continue,
                    None => (Op::Insert, Vec::new(), after),
                    Some(_) if rng.random_bool(0.2) => (Op::Delete, after, Vec::new()),
                    Some(_) => (Op::Update, Vec::new(), after),
                };
                log.add(0, op, &before, &after);
                model.apply(op, &before, &after);
            }
            assert_eq!(direct.commit(&log), Tally::default());
            model.assert_equal(sink, "t");
            model.mark(sink, "t");
        }
    });
}

/// Three tables of `id` and `up`. Rows of `c` go with their row of `p`, those of `g` with theirs of `c`, and those
/// of `n` lose their reference to `g`. The log gives only the first step.
fn cascades(sink: &Store, url: &str, own_actions: &str) {
    const TABLES: [&str; 4] = ["p", "c", "g", "n"];
    for (level, table) in TABLES.iter().enumerate() {
        let actions =
            if level == 3 { own_actions.replacen("CASCADE", "SET NULL", 1) } else { own_actions.to_owned() };
        let key = (level > 0)
            .then(|| format!(", FOREIGN KEY (up) REFERENCES {} (id) {actions}", TABLES[level - 1]));
        sink.sql(&format!(
            "CREATE TABLE {table} (id bigint PRIMARY KEY, up bigint{})",
            key.unwrap_or_default()
        ));
    }
    let (mut model, mut rng) = (<[BTreeMap<i64, Option<i64>>; 4]>::default(), random(3));
    with_writer_at(sink, url, OnConflict::SourceWins, |direct| {
        for (level, table) in TABLES.iter().enumerate() {
            let chain = (level > 1).then(|| SinkCascade {
                columns: vec![1],
                parent: level - 1,
                parent_columns: vec!["id".into()],
                on_delete: if level == 3 { Action::SetNull } else { Action::Cascade },
                on_update: Action::Cascade,
            });
            direct.open(level, table, &["id", "up"], &[0], chain.as_slice());
        }
        for (count, keys) in [(30, 3), (200, 6), (1500, 150), (1000, 150), (60, 4)] {
            let mut log = Log::default();
            for _ in 0..count {
                let (level, [id, other]) =
                    (rng.random_range(0..4usize), [0; 2].map(|_| rng.random_range(0..keys)));
                let up = level
                    .checked_sub(1)
                    .map(|above: usize| &model[above])
                    .filter(|rows| rows.contains_key(&other))
                    .map(|_| other);
                let (key, referring) = (|id| [Some(Some(id)), None], |id| [None, Some(Some(id))]);
                let has_children = level < 3;
                match (model[level].contains_key(&id), rng.random_range(0..10)) {
                    (true, 0) if !model[level].contains_key(&other) => {
                        let row = model[level].remove(&id).unwrap();
                        model[level].insert(other, row);
                        log.add(level, Op::Update, &key(id), &[Some(Some(other)), Some(row)]);
                        if has_children {
                            model[level + 1]
                                .values_mut()
                                .filter(|up| **up == Some(id))
                                .for_each(|up| *up = Some(other));
                            log.add(level + 1, Op::UpdateMatching, &referring(id), &referring(other));
                        }
                    }
                    (true, 1..=4) => {
                        model[level].remove(&id);
                        let mut gone = vec![id];
                        for (below, rows) in model.iter_mut().enumerate().skip(level + 1) {
                            let is_orphan = |up: &Option<i64>| up.is_some_and(|up| gone.contains(&up));
                            match below {
                                3 => rows.values_mut().filter(|up| is_orphan(up)).for_each(|up| *up = None),
                                _ => {
                                    gone =
                                        rows.extract_if(.., |_, up| is_orphan(up)).map(|(id, _)| id).collect()
                                }
                            }
                        }
                        log.add(level, Op::Delete, &key(id), &[]);
                        match level {
                            2 => log.add(3, Op::UpdateMatching, &referring(id), &[None, Some(None)]),
                            3 => {}
                            _ => log.add(level + 1, Op::DeleteMatching, &referring(id), &[]),
                        }
                    }
                    (is_there, _) => {
                        model[level].insert(id, up);
                        log.add(
                            level,
                            if is_there { Op::Update } else { Op::Insert },
                            &[],
                            &[Some(Some(id)), Some(up)],
                        );
                    }
                }
            }
            assert_eq!(direct.commit(&log), Tally::default(), "{:?}", direct.rejects);
            for (table, rows) in TABLES.iter().zip(&model) {
                let row = |(id, up): (&i64, &Option<i64>)| {
                    format!("{id},{}", up.map_or("NULL".into(), |up| up.to_string()))
                };
                let expected = rows.iter().map(row).collect::<Vec<_>>().join(" ");
                assert_eq!(
                    listed(sink, &format!("SELECT id, up FROM {table} ORDER BY id")),
                    expected,
                    "{table}"
                );
            }
        }
    });
}
