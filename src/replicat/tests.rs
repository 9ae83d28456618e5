use std::path::Path;

use proptest::prelude::*;
use rowferry_core::{Name, Result, Spelling, TableName, Tables};
use rowferry_testkit::mutated;

use super::parameters::{self, ColumnMap, Map, TargetDb};
use super::{handlers, tables};

const SAMPLE: &str = "-- Orders\r\nreplicat Rep1\nCOMMENT it's ignored\nEXTTRAIL ./dirdat/aa;\nSourceDefs dirdef/a.def\n\
    TARGETDB LIBFILE libggjava.so &\n  SET properties = my files/a.properties -- with blanks\nGROUPTRANSOPS 50\n\
    MAPEXCLUDE shop.tmp*\nMAP shop.\"Or\"\"ders\", -- a comment; with a semicolon\n  TARGET rpt.orders,\n\
    COLMAP (USEDEFAULTS, total = amount, code = \"Id\"), KEYCOLS (CODE, day);MAP hr.* TARGET *.*;";

const PROPERTIES: &str = "gg.handlerlist=a, b,c\ngg.classpath=lib/*:my classes\ngg.log.level=INFO\n\
    jvm.bootoptions=-Xmx1g -Djava.class.path=x.jar\ngg.handler.a.type=com.example.Audit\n\
    gg.handler.a.Gap=CDATA[ ]\ngg.handler.a.name=${tableName}\ngg.handler.b.type=filewriter\n\
    gg.handler.b.pathMappingTemplate=out\ngg.handler.b.Format=json\ngg.handler.b.maxFileSize=1k\n\
    gg.handler.b.fileRollInterval=7m\ngg.handler.c.type=jdbc\ngg.handler.c.connectionURL=jdbc:postgresql://db/shop\n\
    gg.handler.c.password=hunter2\ngg.handler.off.type=hdfs\ngg.handler.off.format.x=y\n";

fn selection(text: &str) -> Result<Tables> {
    tables::choose(&parameters::parse(text)?, Tables::default())
}

#[test]
fn each_statement_is_read() {
    let all = parameters::parse(SAMPLE).unwrap();
    assert_eq!((&*all.name, all.group_ops.map(usize::from)), ("Rep1", Some(50)));
    assert_eq!(all.trail, Some((4, "./dirdat/aa".to_owned())));
    assert_eq!(all.target, Some((6, TargetDb::Handlers(Some("my files/a.properties".to_owned())))));
    let Tables { include, exclude, .. } = selection(SAMPLE).unwrap();
    assert_eq!((include.len(), exclude[0].to_string()), (2, "shop.tmp*".to_owned()));
    let renames: Vec<_> = include[0].renames.iter().map(|(from, to)| format!("{from}>{to}")).collect();
    assert_eq!(renames, ["amount>total", "Id>code"]);
    assert_eq!(
        include[0].key,
        Some(vec![Name::new("Id", Spelling::Exact), Name::new("day", Spelling::Folded)])
    );
    assert_eq!(include[0].selection.columns, None);

    let listed = selection("REPLICAT r\nMAP a.b, TARGET c.d, COLMAP (x = y, z = \"a,\"\"b\");").unwrap();
    assert_eq!(listed.include[0].selection.columns.as_deref(), Some("y, \"a,\"\"b\""));
    let url = parameters::parse("REPLICAT r\nTARGETDB mysql://ann:a--b&c@db/shop -- note").unwrap().target;
    assert_eq!(url, Some((2, TargetDb::Url("mysql://ann:a--b&c@db/shop".to_owned()))));
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name_and_line() {
    for (text, expected) in [
        ("handlecollisions", "line 2: the parameter HANDLECOLLISIONS"),
        ("\nUSERID ann, PASSWORD hunter2", "line 3: the parameter USERID"),
        ("hunter2@db/shop", "line 2: this is not supported"),
        ("TARGETDB dsn, USERID ann, PASSWORD hunter2", "line 2: the option USERID of TARGETDB"),
        ("TARGETDB mysql://ann:a hunter", "line 2: TARGETDB has more"),
        ("TARGETDB LIBFILE libother.so", "line 2: a LIBFILE other"),
        ("TARGETDB LIBFILE libggjava.so SET other=1", "line 2: SET takes only"),
        ("SOURCEDEFS a.def OVERRIDE", "line 2: the option OVERRIDE of SOURCEDEFS"),
        ("GROUPTRANSOPS 0", "line 2: GROUPTRANSOPS needs"),
        ("GROUPTRANSOPS 1.5", "line 2: GROUPTRANSOPS has more"),
        ("EXTTRAIL a\nEXTTRAIL b", "line 3: EXTTRAIL is given twice"),
        ("MAP a.b, TARGET a.b,\n FILTER (x > 1);", "line 3: the option FILTER of MAP"),
        ("MAP a.b, TARGET a.b, where (x = 1);", "line 2: the option WHERE of MAP"),
        ("MAP a.b, TARGET a.b, COLMAP (USEDEFAULTS,\nx = @strext(y, 1, 2));", "line 3: the function @STREXT"),
        ("MAP a.b, TARGET a.b, COLMAP (x = 'hunter2');", "line 2: COLMAP takes only columns"),
        ("MAP a.b, TARGET a.b, COLMAP (x = 12);", "line 2: COLMAP takes only columns"),
        ("MAP a.b, TARGET a.b, COLMAP (x = BEFORE y);", "line 2: COLMAP takes only columns"),
        (
            "MAP a.b, TARGET a.b, COLMAP (x = y, z = Y);",
            "line 2: a COLMAP that has the source column Y twice",
        ),
        ("MAP a.b, TARGET a.b\nMAP a.c, TARGET a.c;", "line 2: MAP must end with a semicolon"),
        ("MAP a.b;", "line 2: MAP needs a TARGET"),
        ("MAP pdb.a.b, TARGET a.b;", "line 2: a name of three parts"),
        ("MAP a.\"b*\", TARGET a.*;", "line 2: a wildcard inside quotes"),
        ("MAP a.*, TARGET old_*.*;", "line 2: the wildcards of TARGET"),
        ("MAP a.b, TARGET c.d;\nMAP A.B, TARGET c.e;", "line 3: this MAP and the one in line 2"),
        ("MAP a.b, TARGET c.d;\nMAP a.*, TARGET c.*;", "line 3: this MAP and the one in line 2"),
        ("MAP a.x*, TARGET c.*;\nMAP *.*y, TARGET d.*;", "line 3: this MAP and the one in line 2"),
        ("MAP a.b, TARGET c.d;\nMAPEXCLUDE a.*", "line 2: MAP names a.b, which MAPEXCLUDE in line 3"),
        ("MAP a.*, TARGET c.*;\nMAP a.x*, TARGET c.*, KEYCOLS (k);", "line 3: the MAP in line 2 takes all"),
        ("", "there is no MAP"),
    ] {
        let message = selection(&format!("REPLICAT r\n{text}")).unwrap_err().to_string();
        assert!(
            message.starts_with(expected) && !message.to_lowercase().contains("hunter"),
            "{text}: {message}"
        );
    }
    assert!(selection("\nMAP a.b, TARGET a.b;").unwrap_err().message().starts_with("line 2: REPLICAT"));
    for text in [
        "MAP a.b, TARGET c.d;\nMAPEXCLUDE a.b\nMAP a.*, TARGET c.*;",
        "MAP a.b, TARGET a.b, KEYCOLS (x);\nMAP a.*, TARGET *.*;",
        "MAP a.x*, TARGET c.*, KEYCOLS (k);\nMAP a.*, TARGET c.*, KEYCOLS (id);",
        "MAP a.x*, TARGET c.*;\nMAP a.y*, TARGET d.*;",
    ] {
        selection(&format!("REPLICAT r\n{text}")).unwrap();
    }
}

#[test]
fn each_handler_becomes_a_sink() {
    let targets = handlers::targets(PROPERTIES, Path::new("")).unwrap();
    let [own, files, database] = &targets[..] else { panic!("three handlers are listed") };
    assert_eq!(own.sink.url, "java:-Xmx1g -cp 'lib/*:my classes:x.jar:.' com.example.Audit");
    let settings = ["Gap", "name"].map(|name| own.sink.parameter(&format!("handler.setting.{name}")));
    assert_eq!(settings, [Some(" "), Some("${tableName}")]);
    assert_eq!((&*files.sink.url, files.flush_interval.map(|own| own.as_secs())), ("out/", Some(420)));
    assert_eq!(
        ["file.format", "file.maxBytes"].map(|name| files.sink.parameter(name)),
        [Some("jsonl"), Some("1024")]
    );
    assert_eq!(database.sink.password.as_deref(), Some("hunter2"));
    for (line, expected) in [
        ("gg.handler.b.finalizeAction=rename", "gg.handler.b.finalizeAction is not supported"),
        ("gg.handler.b.format=xml", "gg.handler.b.format can only be"),
        ("gg.handler.b.pathMappingTemplate=${tableName}", "gg.handler.b.pathMappingTemplate can only be"),
        ("gg.handler.a.filter=x.Y", "gg.handler.a.filter is not supported"),
        ("gg.handler.a.type=hbase", "gg.handler.a.type is hbase"),
        ("gg.handler.a.type=kafka", "gg.handler.a.type is kafka, which needs"),
        ("gg.handler.slip.x=1", "gg.handler.slip.x is not supported"),
        ("gg.contentreplaceregex=x", "gg.contentreplaceregex is not supported"),
        ("gg.handlerlist=a,d", "gg.handlerlist names the handler \"d\""),
        ("hunter2", "this property is not supported"),
    ] {
        let error = handlers::targets(&format!("{PROPERTIES}{line}"), Path::new("")).err().unwrap();
        assert!(error.message().starts_with(&format!("line 18: {expected}")), "{error}");
    }
}

fn name() -> impl Strategy<Value = Name> {
    prop_oneof![
        "[a-cA-Cé_][a-c0-9$#]{0,5}".prop_map(|text| Name::new(text, Spelling::Folded)),
        "[a-b .,;()\"'&=*?😀-]{1,6}".prop_map(|text| Name::new(text, Spelling::Exact)),
    ]
}

fn map() -> impl Strategy<Value = Map> {
    let table = || (name(), name()).prop_map(|(schema, table)| TableName { schema: Some(schema), table });
    let numbered = |(number, (mut source, mut target)): (usize, (Name, Name))| {
        [&mut source, &mut target].into_iter().for_each(|name| name.text += &number.to_string());
        (source, target)
    };
    let columns = (any::<bool>(), prop::collection::vec((name(), name()), 1..4)).prop_map(
        move |(uses_defaults, pairs)| ColumnMap {
            uses_defaults,
            pairs: pairs.into_iter().enumerate().map(numbered).collect(),
        },
    );
    (table(), table(), prop::option::of(columns), prop::option::of(prop::collection::vec(name(), 1..3)))
        .prop_map(|(source, target, columns, key)| Map { source, target, columns, key })
}

fn tokens(map: &Map) -> Vec<String> {
    let name = |name: &Name| match name.spelling {
        Spelling::Exact => {
            format!("\"{}\"", name.text.replace('"', "\"\"").replace('*', "\\*").replace('?', "\\?"))
        }
        _ => name.text.clone(),
    };
    let table =
        |table: &TableName| format!("{}.{}", name(table.schema.as_ref().unwrap()), name(&table.table));
    let list = |keyword: &str, items: Vec<Vec<String>>| {
        [vec![",".into(), keyword.into(), "(".into()], items.join(&",".to_owned()), vec![")".into()]].concat()
    };
    let mut all = vec!["mAp".into(), table(&map.source), ",".into(), "Target".into(), table(&map.target)];
    all.extend(
        map.key.iter().flat_map(|key| list("keycols", key.iter().map(|own| vec![name(own)]).collect())),
    );
    if let Some(ColumnMap { uses_defaults, pairs }) = &map.columns {
        let pairs = pairs.iter().map(|(source, target)| vec![name(target), "=".into(), name(source)]);
        all.extend(list(
            "COLMAP",
            uses_defaults.then(|| vec!["UseDefaults".into()]).into_iter().chain(pairs).collect(),
        ));
    }
    [all, vec![";".into()]].concat()
}

const TOKENS: &str = r"[.,;()=&*?@:]|--|MAP |SET |\$\{|\\u|CDATA\[|gg\.handler\.";

proptest! {
    #![proptest_config(ProptestConfig::with_cases(1000))]

    #[test]
    fn any_maps_come_back_however_they_are_laid_out(
        maps in prop::collection::vec(map(), 1..3),
        gaps in prop::collection::vec("( |\t|\r?\n| &\n|--[ ;\"'a]{0,3}\n){1,2}", 1..9),
    ) {
        let (mut text, mut lines, mut gaps) = ("REPLICAT r\n".to_owned(), Vec::new(), gaps.iter().cycle());
        for map in &maps {
            lines.push(text.matches('\n').count() + 1);
            tokens(map).iter().for_each(|token| text.extend([&**token, gaps.next().unwrap()]));
        }
        prop_assert_eq!(parameters::parse(&text).unwrap().maps, lines.into_iter().zip(maps).collect::<Vec<_>>());
    }

    #[test]
    fn fuzz_a_parameter_file_is_read_or_refused_at_one_of_its_lines(text in mutated(&[SAMPLE], TOKENS)) {
        match parameters::parse(&text) {
            Ok(all) => drop(tables::choose(&all, Tables::default())),
            Err(error) => {
                let line = error.message().strip_prefix("line ").and_then(|rest| rest.split(':').next()?.parse().ok());
                prop_assert!(line.is_some_and(|line| (1..=text.split('\n').count()).contains(&line)), "{error}");
            }
        }
    }

    #[test]
    fn fuzz_properties_are_read_or_refused_without_their_password(text in mutated(&[PROPERTIES], TOKENS)) {
        if let Err(error) = handlers::targets(&text, Path::new("")) {
            prop_assert!(!error.to_string().contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn patterns_overlap_if_and_only_if_some_name_matches_both(left in "[ab*?]{1,4}", right in "[aB*?]{1,4}") {
        let spelt = |number: u32| format!("{number:b}")[1..].replace('0', "a").replace('1', "b");
        let matches = |pattern: &String, name: &String| Name::new(pattern, Spelling::Folded).matches(name);
        let has_witness = (1..128).map(spelt).any(|name| matches(&left, &name) && matches(&right, &name));
        prop_assert_eq!(tables::patterns_overlap(&left, &right), has_witness);
    }
}
