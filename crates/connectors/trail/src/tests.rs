//! Seeded histories are written and read back: whole, torn, and spoilt in every way.

use std::fs;
use std::path::Path;

use proptest::prelude::*;
use proptest::sample::Index;
use rowferry_core::change::{Definition, Op, Origin, OwnedRow};
use rowferry_core::design::{ColumnDesign, Design};
use rowferry_core::value::{Date, Decimal, Time, Timestamp};
use rowferry_core::{Column, ColumnType, Entry, Kind, Relation, Result, StateChange, Value};
use tempfile::TempDir;

use crate::format::{
    self, Address, Commit, Head, HeadFile, Packer, Position, Record, Segment, Table, TableNews,
};
use crate::read::{Item, Reader, locate};
use crate::trail::Trail;
use crate::write::appender::Appender;

const FILE_BYTES: u64 = 1500;

#[derive(Clone, Debug)]
enum Step {
    /// The table and a seed for each of its changes.
    Transaction(Vec<(usize, u64)>),
    Define(usize, usize),
    Drop(usize),
    Commit,
}

fn history() -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        6 => prop::collection::vec((0..3usize, any::<u64>()), 1..40).prop_map(Step::Transaction),
        1 => (0..3usize, 1..6usize).prop_map(|(table, width)| Step::Define(table, width)),
        1 => (0..3usize).prop_map(Step::Drop),
        2 => Just(Step::Commit),
    ];
    prop::collection::vec(step, 1..16)
        .prop_map(|steps| [vec![Step::Define(0, 3)], steps, vec![Step::Commit]].concat())
}

fn table(name: usize, width: usize) -> Table {
    let column =
        |position| Column::new(format!("c{position}"), ColumnType::new(Kind::INT64).with_native("x", "int8"));
    let design = Design { flavour: "x", columns: vec![ColumnDesign::default()], ..Design::default() };
    let relation = Relation {
        table: Some(format!("t{name}")),
        columns: (0..width).map(column).collect(),
        key: vec![0],
        design: Some(design.into()),
        ..Relation::default()
    };
    let origin = Origin { engine: "x", has_schemas: true, in_default_schema: true, is_visible: true };
    Table::of(&Definition { relation, origin: Some(origin), ..Definition::default() }).unwrap()
}

fn row(seed: u64, width: usize) -> OwnedRow {
    let (number, text) = (seed as i64, format!("{seed:b}"));
    let cells = [
        None,
        Some(Value::Null),
        Some(Value::Int(number)),
        Some(Value::Float64(f64::from_bits(seed))),
        Some(Value::Decimal(Decimal { unscaled: number.into(), scale: (seed % 39) as u8 })),
        Some(Value::Date(Date(number as i32))),
        Some(Value::Time(Time(number))),
        Some(Value::Instant(Timestamp(number))),
        Some(Value::Uuid([seed as u8; 16])),
        Some(Value::Bits(text.as_bytes())),
        Some(Value::Text(text.as_bytes())),
    ];
    (0..width).map(|position| cells[(seed >> (position * 8)) as usize % cells.len()]).collect()
}

/// Returns a line for each thing that is committed, as [`read`] would give it.
fn write(appender: &mut Appender, steps: &[Step]) -> Vec<String> {
    let (mut lines, mut committed) = (Vec::new(), 0);
    let find = |appender: &Appender, name| {
        let number = appender.header.catalog.number_for(&table(name, 1).name);
        (number, appender.header.catalog.get(number).map(|table| table.columns.len()))
    };
    for step in steps {
        match *step {
            Step::Transaction(ref changes) => {
                let committed_at = appender.header.latest.map_or(0, |latest| latest + 1);
                appender.add(Record::Begin { committed_at, id: b"id", position: b"lsn" }).unwrap();
                lines.push(format!("begin id lsn {committed_at}"));
                for &(name, seed) in changes {
                    let (number, Some(width)) = find(appender, name) else { continue };
                    let (old, new) = (row(!seed, width), row(seed, width));
                    let (op, before) =
                        if seed % 2 == 0 { (Op::Update, old.row().bytes()) } else { (Op::Insert, &[][..]) };
                    let after = new.row().bytes();
                    appender.add(Record::Change { op, table: number as u32, before, after }).unwrap();
                    lines.push(format!("{op:?} t{name} {before:?} {after:?}"));
                }
                appender.add(Record::Commit).unwrap();
                lines.push("commit".to_owned());
            }
            Step::Define(name, width) => {
                let news = TableNews {
                    table: Some(table(name, width)),
                    ..TableNews::dropped(find(appender, name).0)
                };
                appender.add_news(news).unwrap();
                lines.push(format!("table t{name} {:?}", Some(width)));
            }
            Step::Drop(name) => {
                let (number, Some(_)) = find(appender, name) else { continue };
                appender.add_news(TableNews::dropped(number)).unwrap();
                lines.push(format!("table t{name} None"));
            }
            Step::Commit => {
                committed = lines.len();
                let entry =
                    Entry { table: String::new(), name: "count".into(), value: committed.to_string() };
                appender.commit(Commit::new("p", &[StateChange::Put(entry)])).unwrap();
            }
        }
    }
    lines.truncate(committed);
    lines
}

/// What a reader gives until it stops, and each position with the number of lines before it.
#[derive(Default)]
struct Given {
    lines: Vec<String>,
    positions: Vec<(Position, usize)>,
}

fn read(trail: &Trail, from: Position) -> (Given, Result<()>) {
    let mut given = Given::default();
    let outcome = Reader::at(trail, from).and_then(|mut reader| {
        while let Some(item) = reader.next()? {
            given.lines.extend(match &item {
                Item::Begin { id, position, committed_at } => {
                    Some(format!("begin {id} {position} {committed_at}"))
                }
                Item::Change { table, op, before, after, .. } => {
                    Some(format!("{op:?} {} {:?} {:?}", table.name.name, before.bytes(), after.bytes()))
                }
                Item::Table { name, news, .. } => Some(format!(
                    "table {} {:?}",
                    name.name,
                    news.definition().map(|own| own.relation.columns.len())
                )),
                Item::Commit(_) => Some("commit".to_owned()),
                Item::Passed(_) => None,
            });
            if let Item::Commit(position) | Item::Passed(position) = item {
                given.positions.push((position, given.lines.len()));
            }
        }
        Ok(())
    });
    (given, outcome)
}

fn start() -> Position {
    Address::first_in(0).into()
}

fn written(steps: &[Step]) -> (TempDir, Trail, Vec<String>) {
    // Syncing a disk would take most of the time.
    let folder = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap();
    let trail = Trail::new(&format!("{}/aa", folder.path().display())).unwrap();
    let lines = write(&mut Appender::open(&trail, FILE_BYTES).unwrap(), steps);
    (folder, trail, lines)
}

/// Flips bits, cuts the end off, takes some bytes out, or repeats some.
fn spoil(bytes: &mut Vec<u8>, (way, place, noise): (u8, Index, u8)) {
    if bytes.is_empty() {
        return bytes.push(noise);
    }
    let at = place.index(bytes.len());
    let range = at..bytes.len().min(at + usize::from(noise));
    match way {
        0..=4 => bytes[at] ^= noise,
        5 => bytes.truncate(at),
        6 => drop(bytes.drain(range)),
        _ => drop(bytes.splice(at..at, bytes[range].to_vec())),
    }
}

fn spoiling() -> impl Strategy<Value = (u8, Index, u8)> {
    (0..8u8, any::<Index>(), 1..=255u8)
}

fn change_file(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn a_history_reads_back_from_every_position(steps in history()) {
        let (_folder, trail, lines) = written(&steps);
        let (given, outcome) = read(&trail, start());
        prop_assert!(outcome.is_ok() && given.lines == lines, "{outcome:?}");
        for (position, count) in given.positions {
            prop_assert_eq!(locate(&trail, &position.to_string()).unwrap().position, position);
            let (rest, outcome) = read(&trail, position);
            prop_assert!(outcome.is_ok() && rest.lines == lines[count..], "{position}: {outcome:?}");
        }
        prop_assert_eq!(&Reader::summary(&trail).unwrap().state.entries_of("p")[0].value, &lines.len().to_string());
    }

    #[test]
    fn a_time_finds_its_first_transaction(steps in history(), moment in 0..12i64) {
        let (_folder, trail, lines) = written(&steps);
        let position = locate(&trail, &format!("2000-01-01T01:00:00.{moment:06}+01:00")).unwrap().position;
        let begins = |lines: Vec<String>| Vec::from_iter(lines.into_iter().filter(|line| line.starts_with("begin")));
        let wanted: Vec<String> = begins(lines).into_iter().skip(moment as usize).collect();
        prop_assert_eq!(begins(read(&trail, position).0.lines), wanted);
    }

    /// The crash comes before the head moves, and leaves anything at all past its end.
    #[test]
    fn a_torn_tail_is_unseen_and_then_cut(steps in history(), lost in history(), more in history(), tear in spoiling()) {
        let (_folder, trail, mut lines) = written(&steps);
        let head = HeadFile::open(&trail).unwrap().head;
        let lost: Vec<Step> = lost.into_iter().filter(|step| !matches!(step, Step::Commit)).chain([Step::Commit]).collect();
        write(&mut Appender::open(&trail, FILE_BYTES).unwrap(), &lost);
        fs::write(trail.part("head"), head.bytes()).unwrap();
        change_file(&trail.file(head.end.file), |bytes| {
            let mut tail = bytes.split_off(head.end.offset as usize);
            spoil(&mut tail, tear);
            bytes.extend(tail);
        });
        let (given, outcome) = read(&trail, start());
        prop_assert!(outcome.is_ok() && given.lines == lines, "{outcome:?}");
        lines.extend(write(&mut Appender::open(&trail, FILE_BYTES).unwrap(), &more));
        let (given, outcome) = read(&trail, start());
        prop_assert!(outcome.is_ok() && given.lines == lines, "{outcome:?}");
    }

    #[test]
    fn damage_is_named_before_anything_wrong_is_given(
        steps in history(),
        faults in prop::collection::vec((any::<Index>(), spoiling()), 30),
    ) {
        let (_folder, trail, lines) = written(&steps);
        let files = trail.numbers().unwrap().into_iter().map(|number| trail.file(number));
        let files: Vec<_> = files.chain([trail.part("head")]).collect();
        for (file, fault) in faults {
            let path = file.get(&files);
            let sound = fs::read(path).unwrap();
            change_file(path, |bytes| spoil(bytes, fault));
            let (given, outcome) = read(&trail, start());
            prop_assert!(lines.starts_with(&given.lines));
            match outcome {
                Ok(()) => prop_assert!(given.lines == lines && fs::read(path).unwrap().starts_with(&sound)),
                Err(error) => {
                    let message = error.message();
                    prop_assert!(message.contains(path.to_str().unwrap()) && message.contains("offset"), "{message}");
                }
            }
            fs::write(path, sound).unwrap();
        }
    }

    /// Each frame gets a right checksum again, so that only its content's own checks stand in the way.
    #[test]
    fn fuzz_the_content_of_a_frame(
        steps in history(),
        faults in prop::collection::vec((any::<Index>(), spoiling()), 30),
    ) {
        let (_folder, trail, _) = written(&steps);
        let head = HeadFile::open(&trail).unwrap().head;
        let (mut segment, mut at, mut frames) = (Segment::new(&trail, head.id).unwrap(), start().frame, Vec::new());
        while at < head.end {
            let (frame, mut plain) = (segment.frame(at, head.end).unwrap(), Vec::new());
            segment.unpack(&frame, &mut plain).unwrap();
            frames.push((frame.kind, at, plain));
            at = frame.next;
        }
        for (frame, fault) in faults {
            // The trail now ends with that frame.
            let (kind, at, mut plain) = frame.get(&frames).clone();
            spoil(&mut plain, fault);
            let mut packer = Packer::new(head.id, at).unwrap();
            packer.add(kind, &plain).unwrap();
            let sound = fs::read(trail.file(at.file)).unwrap();
            fs::write(trail.file(at.file), [&sound[..at.offset as usize], &packer.bytes].concat()).unwrap();
            let news = frames.iter().rfind(|own| own.0 == format::Kind::Table && own.1 <= at).map(|own| own.1);
            fs::write(trail.part("head"), Head { end: packer.at, news, ..head }.bytes()).unwrap();
            let dumped = crate::dump(&trail.to_string(), &Default::default(), &mut std::io::sink());
            for error in [dumped.err(), read(&trail, start()).1.err(), Reader::summary(&trail).err()].into_iter().flatten() {
                prop_assert!(error.message().contains("is damaged at offset"), "{error}");
            }
            fs::write(trail.file(at.file), sound).unwrap();
        }
    }
}

#[test]
fn an_old_head_does_not_cost_later_commits() {
    let (_folder, trail, _) = written(&[Step::Define(0, 1), Step::Commit]);
    let old = fs::read(trail.part("head")).unwrap();
    write(&mut Appender::open(&trail, FILE_BYTES).unwrap(), &[Step::Commit, Step::Commit]);
    fs::write(trail.part("head"), old).unwrap();
    assert!(Appender::open(&trail, FILE_BYTES).err().unwrap().message().contains("is older than"));
}

/// The names in a definition are part of the format, though they come from the types of the core.
#[test]
fn a_definition_is_stored_as_documented() {
    let documented = include_str!("../../../../docs/trails.md").split("```json\n").last().unwrap();
    let documented: serde_json::Value =
        serde_json::from_str(documented.split("```").next().unwrap()).unwrap();
    let news: TableNews = serde_json::from_value(documented.clone()).unwrap();
    assert_eq!(serde_json::to_value(&news).unwrap(), documented);
    assert_eq!(news.definition().unwrap().relation.design.unwrap().indexes.len(), 1);
}
