//! From a pipeline file and the flags beside it to the pipeline.

use std::env::VarError;
use std::time::Duration;

use clap::{Args, Command};
use proptest::prelude::{ProptestConfig, prop_assert, proptest};
use rowferry_core::{ErrorKind, Mask, Mode};
use rowferry_testkit::mutated;

use super::*;

const ENDS: &str = "source = 'sqlite:a.db'\nsink = 'out/'\n";

fn flags(arguments: &[&str]) -> Flags {
    let command = Flags::augment_args(Command::new("")).no_binary_name(true);
    Flags::from_arg_matches(&command.try_get_matches_from(arguments).unwrap()).unwrap()
}

fn parsed(text: &str, arguments: &[&str]) -> Result<Pipeline> {
    let environment = |name: &str| match name {
        "SECRET" => Ok("hunter2".to_owned()),
        "TRICKY" => Ok("x'\nmode = 'append'\n${SECRET}".to_owned()),
        _ => Err(VarError::NotPresent),
    };
    let document = Document { text, folder: Path::new("jobs"), environment: &environment };
    pipelines(&document, &flags(arguments).given).map(|mut all| all.remove(0))
}

fn with_ends(text: &str, arguments: &[&str]) -> Pipeline {
    parsed(&format!("{ENDS}{text}"), arguments).unwrap()
}

#[test]
fn keys_mean_what_their_flags_mean() {
    let text = "table = ['a', 'b=c']\nresume = true\nwith-temporary = false\nslice-rows = 10_000\n\
                retry-pause = 0.5\nkey = ['x', 'y']\nschema = { s = 't' }\nbefore-sql = ['-- one', 'two']";
    let line = "--table=a;--table=b=c;--resume;--slice-rows=10000;--retry-pause=0.5;--key=x,y;--schema=s=t;\
                --before-sql=-- one;--before-sql=two";
    let from_flags =
        flags(&line.split(';').collect::<Vec<_>>()).options.between("sqlite:a", "out/", None).unwrap();
    assert_eq!(format!("{:?}", with_ends(text, &[])), format!("{from_flags:?}"));
    assert_eq!((from_flags.retry.pause, from_flags.tables.include.len()), (Duration::from_millis(500), 2));
}

#[test]
fn a_flag_beats_a_table_which_beats_the_defaults_and_lists_add_up() {
    let text = "jobs = 2\nmode = 'complete'\nmask = { a = 'null', b = 'null' }\n\
                [[table]]\nname = 't'\nmode = 'append'\nmask = { b = 'hash', 'c=d' = 'constant: x=y' }\n\
                [[table]]\nname = '*'\ntarget = 'old_*'";
    let modes =
        |made: &Pipeline| made.tables.include.iter().map(|entry| entry.mode.unwrap()).collect::<Vec<_>>();
    assert_eq!(modes(&with_ends(text, &[])), [Mode::Append, Mode::Complete]);

    let made = with_ends(text, &["-j5", "--mode=missing", "--mask=e=null"]);
    assert_eq!((modes(&made), made.jobs.unwrap().get()), (vec![Mode::Missing; 2], 5));
    let masks: Vec<_> =
        made.tables.include[0].masks.iter().map(|(name, mask)| (&*name.text, mask.clone())).collect();
    let constant = Mask::Constant(" x=y".to_owned());
    assert_eq!(masks, [("a", Mask::Null), ("b", Mask::Hash), ("c=d", constant), ("e", Mask::Null)]);
    assert!(parsed(&format!("{ENDS}{text}"), &["--table=t"]).unwrap_err().message().starts_with("--table"));
}

#[test]
fn a_variable_stays_inside_its_value() {
    let made = with_ends("where = '${TRICKY} $${SECRET} $1'\nhash-key = '${SECRET}'", &[]);
    let filter = made.tables.include[0].selection.filter.as_deref();
    assert_eq!(filter, Some("x'\nmode = 'append'\n${SECRET} ${SECRET} $1"));
    assert_eq!((made.load.mode, made.hash_key), (Mode::Fresh, Some(Secret("hunter2".to_owned()))));
}

#[test]
fn the_files_paths_start_from_its_folder_and_a_flags_do_not() {
    let made =
        with_ends("on-error = 'skip-row'\nrejects = 'bad.jsonl'\nstate-dir = 'x'", &["--state-dir=here"]);
    assert_eq!([made.source.url, made.sink.url], ["sqlite:./jobs/a.db", "./jobs/out/"]);
    assert_eq!((made.rejects.file, made.state_folder), (Some("jobs/bad.jsonl".into()), Some("here".into())));
}

#[test]
fn a_mistake_has_its_line_and_shows_no_value() {
    for (text, line, words) in [
        ("mdoe = 'hunter2'", 3, "did you mean mode?"),
        ("Hash_Key = 'hunter2'", 3, "did you mean hash-key?"),
        ("dry-run = true", 3, "only flags"),
        ("[[table]]\nname = 't'\nmasks = { a = 'hash' }", 5, "did you mean mask?"),
        ("[[table]]\nname = 't'\njobs = 2", 5, "above the first [[table]]"),
        ("\nmode = '${SECRET}'", 4, "write one of complete, "),
        ("jobs = 'hunter2'", 3, "1 or more"),
        ("allow = 'hunter2'", 3, "KIND is one of"),
        ("exclude = [\n'a',\n'hunter2..b']", 5, "not a table name"),
        ("[mask]\na = 'null'\nb = 'hunter2'", 5, "hash, null, constant"),
        ("resume = 'hunter2'", 3, "true or false"),
        ("name = 5", 3, "text in quotes"),
        ("where = 'hunter2 ${UNSET}'", 3, "UNSET is not set"),
        ("where = '${hunter2:-x}'", 3, "does not begin a variable"),
        ("hash-key = hunter2", 3, "not TOML"),
        ("hash-key = ''", 3, "hash-key is empty"),
        ("type = 'hunter2'", 3, "copy, sync, replicate or audit"),
        ("where = 'hunter2'\nquery = 'hunter2'", 4, "where and query cannot be used together"),
        ("table = []", 3, "empty array"),
        ("[table]\nname = 't'", 3, "[[table]]"),
        ("[[table]]\nname = 't'\n[[table]]\ntarget = 't'", 5, "has no name"),
        ("[[table]]\nname = 't'\nquery = 'hunter2'", 3, "with target"),
    ] {
        let message = parsed(&format!("{ENDS}{text}"), &[]).unwrap_err().to_string();
        let is_right = message.starts_with(&format!("line {line}: ")) && message.contains(words);
        assert!(is_right && !message.contains("hunter2"), "{text}: {message}");
    }
    let message = |text| parsed(text, &[]).unwrap_err().message().to_owned();
    assert_eq!(message("source = 'a.csv'"), "the key sink is missing");
    assert_eq!(message("\nsource = 'pg://a:hunter2@b'"), "line 2: source: the scheme pg:// is not supported");
}

const PIPELINE_FILES: &[&str] = &[
    "source = 'postgres://ann:${SECRET}@db/shop'\nsink = 'file:out/'\njobs = 2\nmax-rate = '20M'\nretry-pause = 0.5\n\
     retry-within = '10m'\nbatch-bytes = '1k'\nmask = { a = 'hash', b = 'constant: x' }\nhash-key = '${SECRET}'\n\
     [[table]]\nname = 's.\"t\"'\ntarget = 'old_*'\nkey = ['x', 'y']\nwhere = 'a > 1'\nallow = 'round:a'",
    "type = 'sync'\nsource = 'jdbc:sqlite:a.db'\nsink = 'handler:python3 \"a b.py\"'\ngroup-ops = 10\nflush-interval = '60s'\n\
     table = ['a', 'b=c']\nschema = { s = 't' }\nexclude = ['tmp_?*']",
];

proptest! {
    #![proptest_config(ProptestConfig::with_cases(1000))]

    #[test]
    fn fuzz_a_file_is_read_or_refused_without_its_secret(text in mutated(PIPELINE_FILES, r"[=:.,*\[\]{}/GTd]|\$\{")) {
        if let Err(error) = parsed(&text, &[]) {
            prop_assert!(error.kind() == ErrorKind::Usage && !error.to_string().contains("hunter2"), "{error}");
        }
    }
}
