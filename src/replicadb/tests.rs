//! From flags and an options file to the pipeline.

use std::env::VarError;

use proptest::prelude::{ProptestConfig, prop_assert, proptest};
use rowferry_core::convert::Loss;
use rowferry_core::{
    AllowanceScope, Mode, Name, NameCase, Pipeline, RateLimit, Rehearsal, Selection, Spelling, Staging,
    Strategy, TableName,
};
use rowferry_testkit::mutated;

use super::*;

const BASE: &str = "source.connect=jdbc:sqlite:a.db\nsink.connect=jdbc:sqlite:b.db\nsource.table=Orders\n";
const FROM_FILE: &str = "source.connect=file:///a.csv\n";
const TO_FILE: &str = "sink.connect=file:///b.csv\n";

fn settings(arguments: &[&str], lines: &str) -> Result<Settings> {
    let file =
        options_file::parse(&format!("{BASE}{lines}"), &|_| Err(VarError::NotPresent), &mut Vec::new())?;
    Settings::merge(flags::parse(arguments)?, file, &mut Vec::new())
}

fn pipeline(arguments: &[&str], lines: &str) -> Result<Pipeline> {
    Ok(mapping::pipelines(&settings(arguments, lines)?)?.remove(0))
}

fn configured(lines: &str) -> Pipeline {
    pipeline(&[], lines).unwrap()
}

fn table(name: &str) -> Option<TableName> {
    TableName::parse(name, Spelling::Folded).ok()
}

#[test]
fn the_first_argument_or_the_programs_name_picks_the_command_line() {
    let is_meant = |line: &str| is_meant(&line.split(' ').map(OsString::from).collect::<Vec<_>>());
    assert!(
        ["rowferry -j4", "rowferry --help", "replicadb", "./bin/replicadb copy"].into_iter().all(is_meant)
    );
    assert!(!["rowferry", "rowferry copy -j4", "replicadb/rowferry help"].into_iter().any(is_meant));
}

#[test]
fn defaults() {
    let Pipeline { tables, load, name_case, allow, jobs, batch_rows, rate_limit, rehearsal, .. } =
        configured("");
    let copy = tables.include[0].clone();
    assert_eq!(copy.selection, Selection { table: table("Orders"), ..Selection::default() });
    assert_eq!((copy.sink_table, copy.sink_columns), (table("Orders"), None));
    assert_eq!((load.mode, load.strategy, name_case), (Mode::Complete, None, NameCase::Fold));
    assert_eq!([load.create_missing, load.commit_drops, load.analyze], [false; 3]);
    assert_eq!((jobs, batch_rows, rate_limit, rehearsal), (NonZeroUsize::new(4), None, None, None));
    assert!(allow.iter().all(|allowance| allowance.scope == AllowanceScope::ExistingNonKeys));
    assert_eq!(allow.iter().map(|allowance| allowance.loss).collect::<Vec<_>>(), [Loss::Round, Loss::Pad]);
}

#[test]
fn switches_and_numbers() {
    let made = configured(
        "jobs=2 \nfetch.size=7\nbandwidth.throttling=3\nquoted.identifiers=TRUE \nsink.disable.index=true\n\
         sink.analyze=true\nsink.auto.create=true\nsink.disable.escape=true\nsentry.dsn=x\nallow=strip-nul\n\
         check.values=true",
    );
    assert_eq!((made.jobs, made.batch_rows), (NonZeroUsize::new(2), NonZeroUsize::new(7)));
    assert!(matches!(made.rate_limit, Some(RateLimit::PerReader(rate)) if rate.get() == 3072));
    assert_eq!((made.name_case, made.load.strategy), (NameCase::Keep, Some(Strategy::Parallel)));
    assert_eq!([made.load.create_missing, made.load.commit_drops, made.load.analyze], [true; 3]);
    assert_eq!((made.allow[2].loss, made.rehearsal), (Loss::StripNul, Some(Rehearsal::CheckValues)));
    assert_eq!(configured("bandwidth.throttling=0").rate_limit, None);
}

#[test]
fn a_flag_beats_the_file_unless_it_is_empty() {
    let cases: [(&[&str], &str, usize); 6] = [
        (&["-j2"], "jobs=3", 2),
        (&["-j2", "--jobs", "5"], "", 2),
        (&["--jobs="], "jobs=3", 3),
        (&[], "jobs=3\njobs=6", 6),
        (&[], "jobs=3\njobs=", 4),
        (&["-j2"], "jobs=many", 2),
    ];
    for (arguments, lines, jobs) in cases {
        assert_eq!(pipeline(arguments, lines).unwrap().jobs.unwrap().get(), jobs, "{arguments:?} {lines}");
    }
    assert!(pipeline(&["--sink-analyze"], "sink.analyze=false").unwrap().load.analyze);
}

#[test]
fn log_levels() {
    let level =
        |arguments, word| settings(arguments, &format!("verbose={word}")).unwrap().log_level().to_string();
    let words = ["", "false", "loud", "3", "True", "ALL", "fatal", "Warn ", "OFF"];
    let levels = ["info", "info", "info", "info", "debug", "trace", "error", "warn", "off"];
    assert_eq!(words.map(|word| level(&[], word)), levels);
    assert_eq!(level(&["-v"], "off"), "debug");
}

#[test]
fn modes_depend_on_the_sink_and_on_disable_truncate() {
    // Into a database, the same without truncation, and into a file either way.
    for (name, expected) in [
        ("Complete", [Mode::Complete, Mode::Append, Mode::Complete, Mode::Complete]),
        ("complete-atomic", [Mode::CompleteAtomic; 4]),
        ("INCREMENTAL", [Mode::Incremental, Mode::Incremental, Mode::Append, Mode::Append]),
    ] {
        let mode =
            |(sink, keep)| configured(&format!("{sink}mode={name}\nsink.disable.truncate={keep}")).load.mode;
        assert_eq!(
            [("", false), ("", true), (TO_FILE, false), (TO_FILE, true)].map(mode),
            expected,
            "{name}"
        );
    }
}

#[test]
fn staging_options_count_only_where_rows_are_staged() {
    let staging = |lines: &str| {
        configured(&format!("sink.staging.schema=Work\nsink.staging.table.alias=s\n{lines}")).load.staging
    };
    let schema = Some(Name::new("Work", Spelling::Folded));
    assert_eq!(staging("mode=incremental"), Staging { schema, stem: Some("s".into()), ..Staging::default() });
    let own = |mode| staging(&format!("sink.staging.table=a.b\nsink.disable.truncate=true\nmode={mode}"));
    assert_eq!(own("incremental"), Staging { table: table("a.b"), keep_rows: true, ..Staging::default() });
    assert_eq!(own("complete-atomic"), Staging { table: table("a.b"), ..Staging::default() });
    assert_eq!(own("complete"), Staging::default());
}

#[test]
fn a_table_that_is_not_a_name_becomes_a_query() {
    let selection = |from: &str| {
        let arguments =
            ["--source-table", from, "--source-columns=a", "--source-where=b OR c", "--sink-table=t"];
        pipeline(&arguments, "").unwrap().tables.include.remove(0).selection
    };
    for name in ["shop.Orders", " db . s . t ", "\"a \"\"b\".`c d`", "[x y]", "größe$1"] {
        let (columns, filter) = (Some("a".into()), Some("b OR c".into()));
        assert_eq!(
            selection(name),
            Selection { table: table(name), columns, filter, ..Selection::default() }
        );
    }
    for from in ["t x", "a JOIN b USING (id)", "(SELECT 1) x", "f(1)", "a,b", "\"a\" \"b\""] {
        let query = Some(format!("SELECT a\nFROM {from}\nWHERE b OR c"));
        assert_eq!(selection(from), Selection { query, ..Selection::default() });
    }
    let overridden = configured("source.query=SELECT 1\nsource.where=x").tables.include.remove(0);
    assert_eq!(overridden.selection, Selection { query: Some("SELECT 1".into()), ..Selection::default() });
    assert_eq!(overridden.sink_table, table("Orders"));
}

#[test]
fn sink_columns_come_from_the_first_list_that_names_them() {
    let names = |lines: &str| configured(lines).tables.include.remove(0).sink_columns;
    let expected = Some(vec![Name::new("Id", Spelling::Folded), Name::new("a,b", Spelling::Exact)]);
    assert_eq!(names("source.columns=x, y\nsink.columns= Id , \"a,b\" "), expected);
    assert_eq!(names("source.columns=Id,`a,b`"), expected);
    for list in ["*", "t.id", "id, f(a, b)", "id AS x", "\"a\" \"b\"", "id, 1", "id, 'a'", "a::text"] {
        assert_eq!(names(&format!("source.columns={list}")), None, "{list}");
    }
    let file = configured(&format!("{FROM_FILE}source.columns=first name")).tables.include.remove(0);
    assert_eq!(file.sink_columns, Some(vec![Name::new("first name", Spelling::Folded)]));
    assert_eq!((file.selection.table, file.sink_table), (None, table("Orders")));
    assert_eq!(file.selection.columns.as_deref(), Some("first name"));
}

#[test]
fn endpoints_keep_their_own_logins_and_parameters() {
    let made = configured(&format!(
        "{TO_FILE}source.user=ann \nsource.password=pw \nsource.connect.parameter.a.b=1\n\
         source.connect.parameter.c=2\nsink.connect.parameter.format.delimiter=\\t\n\
         sink.connect.parameter.format.quote=\nsink.file-format=CSV"
    ));
    assert_eq!((made.source.user.as_deref(), made.source.password.as_deref()), (Some("ann"), Some("pw ")));
    assert_eq!(made.source.parameters, [("a.b".into(), "1".into()), ("c".into(), "2".into())]);
    let on_sink =
        ["format", "file.format", "format.delimiter", "format.quote"].map(|name| made.sink.parameter(name));
    assert_eq!(on_sink, [Some("DEFAULT"), Some("csv"), Some("\t"), None]);
    let chosen = configured(&format!("{FROM_FILE}source.connect.parameter.format=TDF"));
    assert_eq!(chosen.source.parameter("format"), Some("TDF"));
}

#[test]
fn wrong_and_unsupported_options_are_refused_by_name() {
    for (lines, words) in [
        ("mode=cdc", "mode must be complete or complete-atomic or incremental, not \"cdc\""),
        ("mode=append", "mode must be"),
        ("jobs=0", "jobs must be a whole number of 1 or more"),
        ("fetch.size=1e3", "fetch.size must be"),
        ("bandwidth.throttling=-1", "bandwidth.throttling must be"),
        ("sink.disable.truncate=yes", "sink.disable.truncate must be true or false"),
        ("sink.disable.escape=1", "sink.disable.escape must be true or false"),
        ("sink.columns=a,,b", "sink.columns must be a list of names"),
        ("sink.connect=", "--sink-connect is missing"),
        ("source.table=", "--source-table or --source-query"),
        ("source.table=a JOIN b", "--sink-table"),
        ("source.connect=file:///a.csv\nsource.table=", "--sink-table"),
        ("sink.file.format=avro", "not \"avro\""),
        ("sink.connect=redis://db;password=hunter2", "sink: the scheme redis:// is not supported"),
        ("incremental.watermark.column=at", "needs --mode incremental"),
        ("mode=incremental\nincremental.watermark.value=1", "needs --incremental-watermark-column"),
        ("mode=incremental\nincremental.watermark.column=at\nsource.query=q", "no --source-query"),
        (
            "mode=incremental\nincremental.watermark.column=at\nsource.connect=file:///a.csv",
            "a database table",
        ),
        ("sink.auth.client.key=hunter2", "sink.auth.client.key needs sink.auth.mode"),
        ("jobs=jdbc:mysql://ann:hunter2@db", "jobs must be"),
    ] {
        let message = pipeline(&[], lines).unwrap_err().to_string();
        assert!(message.contains(words) && !message.contains("hunter2"), "{lines}: {message}");
    }
    assert!(pipeline(&["--source-auth-mode=x"], "").unwrap_err().message().starts_with("--source-auth-mode"));
    assert!(pipeline(&[], "incremental.watermark.column=\nsource.query=\nsink.auth.mode=").is_ok());
}

#[test]
fn the_debug_log_shows_no_secret() {
    let lines =
        "source.connect=jdbc:mysql://hunter2\nsink.connect.parameter.secretKey=hunter2\nsentry.dsn=hunter2";
    let settings = settings(&["--sink-password=hunter2"], lines).unwrap();
    let log: String = settings.iter().map(|setting| setting.shown()).collect();
    assert!(log.contains("source.table=Orders") && !log.contains("hunter2"), "{log}");
}

#[test]
fn help_is_right_that_keys_are_flags_with_dots() {
    for definition in options::OPTIONS {
        if let Some((flag, key)) = definition.flags.first().zip(definition.keys.first()) {
            assert_eq!(flag.replace('-', "."), *key);
        }
    }
}

#[test]
fn hints_name_this_command_lines_flags() {
    let error = Error::usage("a value is --columns 'old AS new'").with_hint("use --columns 'old AS new'");
    assert_eq!(
        help::reworded(&error).to_string(),
        "a value is --columns 'old AS new'\nhint: use --sink-columns"
    );
}

const FIRST_PAIR: &str = "source.table=\nreplication.table.1.source=a1\nreplication.table.1.sink=b1\n";

#[test]
fn listed_tables_run_in_numeric_order_with_the_common_options() {
    let pair = |number| {
        format!("replication.table.{number}.sink=b{number}\nreplication.table.{number}.source=a{number}\n")
    };
    let lines = format!(
        "{}{FIRST_PAIR}source.where=x\nsink.staging.table=s",
        (2..=11).rev().map(pair).collect::<String>()
    );
    let pipelines = mapping::pipelines(&settings(&[], &lines).unwrap()).unwrap();
    assert_eq!(pipelines.len(), 11);
    for (number, pipeline) in (1..).zip(pipelines) {
        let entry = &pipeline.tables.include[0];
        assert_eq!(entry.selection.table, table(&format!("a{number}")));
        assert_eq!(entry.sink_table, table(&format!("b{number}")));
        assert_eq!(entry.selection.filter.as_deref(), Some("x"));
    }
}

#[test]
fn a_faulty_list_of_tables_is_refused() {
    for (lines, words) in [
        ("replication.table.2.source=a", "replication.table.2.sink is missing"),
        ("replication.table.3.source=a\nreplication.table.3.sink=b", "replication.table.2.source is missing"),
        ("replication.table.2.source=\nreplication.table.2.sink=", "must be one table's name"),
        ("replication.table.1.source=shop.*", "must be one table's name"),
        ("replication.table.0.source=a", "replication.table.0.source is unknown"),
        ("replication.table.01.source=a", "replication.table.01.source is unknown"),
        ("replication.table.1.where=a", "replication.table.1.where is unknown"),
        ("source.table=a", "source.table cannot be used beside"),
        ("sink.table=a", "sink.table cannot be used beside"),
        ("source.query=a", "source.query cannot be used beside"),
        ("mode=incremental\nincremental.watermark.column=a", "column cannot be used beside"),
        ("mode=incremental\nsink.staging.table.alias=a", "alias cannot be used beside"),
        (
            "sink.connect=file:///b.csv\nreplication.table.2.source=a\nreplication.table.2.sink=b",
            "the same file",
        ),
    ] {
        let message = pipeline(&[], &format!("{FIRST_PAIR}{lines}")).unwrap_err().to_string();
        assert!(message.contains(words), "{lines}: {message}");
    }
}

const OPTIONS_FILES: &[&str] = &[
    "mode=incremental\njobs=2\nfetch.size=7\nbandwidth.throttling=3\nsource.columns=a, \"b,c\", f(d)\nsink.columns=a,b,c\n\
     source.where=a > \\\n  1\nsink.staging.table=s.\"t\"\n# note\nsource.password=hunter2\nallow=round:a\n",
    "sink.connect=file:///b.csv\nsink.connect.parameter.format=RFC4180\nsink.connect.parameter.format.delimiter=\\u0009\n\
     source.connect=jdbc:postgresql://db:5432/shop?password=hunter2\nsource.query=SELECT ${A}\nverbose=true\n",
    "source.table=\nreplication.table.1.source=a\nreplication.table.1.sink=b\nreplication.table.2.source=[c d]\n\
     replication.table.2.sink=d\nsink.connect=s3://s3.example:443/bucket/a.csv\nsource.connect=mongodb://db/shop\n",
];

proptest! {
    #![proptest_config(ProptestConfig::with_cases(1000))]

    #[test]
    fn fuzz_an_options_file_is_read_or_refused(lines in mutated(OPTIONS_FILES, r"[=:.,()#!\[\]`/?]|\$\{|\\u|\}")) {
        if let Err(error) = pipeline(&[], &lines) {
            prop_assert!(error.kind() == rowferry_core::ErrorKind::Usage, "{error}");
        }
    }
}
