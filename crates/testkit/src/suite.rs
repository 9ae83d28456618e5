//! Turns tables of cases into named tests. A test whose server or data is absent is ignored and listed,
//! never passed.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::OnceLock;
use std::{env, fs};

use libtest_mimic::{Arguments, Trial};

use crate::{Engine, Need, Store};

/// The tests share their servers, which limit connections.
const MOST_THREADS: usize = 8;

struct Paths {
    binary: PathBuf,
    repository: PathBuf,
}

static PATHS: OnceLock<Paths> = OnceLock::new();

thread_local! {
    static PANIC_REPORT: RefCell<Option<String>> = const { RefCell::new(None) };
}

pub(crate) fn binary() -> &'static Path {
    &PATHS.get().expect("a suite exists").binary
}

pub(crate) fn repository() -> &'static Path {
    &PATHS.get().expect("a suite exists").repository
}

/// A path in the sample data that is kept beside the repository.
pub fn shared_data(path: &str) -> PathBuf {
    repository().join("../shared/data").join(path)
}

/// Every test of one test binary.
#[derive(Default)]
pub struct Suite {
    trials: Vec<Trial>,
    /// For each unmet need, the number of tests that it holds back in each topic.
    not_run: BTreeMap<Need, BTreeMap<&'static str, usize>>,
}

impl Suite {
    pub fn new(binary: &str, repository: &str) -> Self {
        PATHS.get_or_init(|| Paths { binary: binary.into(), repository: repository.into() });
        Self::default()
    }

    pub fn topic(&mut self, name: &'static str) -> Topic<'_> {
        Topic { suite: self, name, needs: Vec::new() }
    }

    pub fn run(self) -> ExitCode {
        let mut arguments = Arguments::from_args();
        // A test waits for its servers about half of the time.
        let core_count = std::thread::available_parallelism().map_or(1, usize::from);
        arguments.test_threads.get_or_insert((core_count * 2).min(MOST_THREADS));
        let not_run = self.describe_not_run();
        // Tests run side by side, so a panic is printed with its test's name and not as it happens.
        panic::set_hook(Box::new(|report| PANIC_REPORT.set(Some(report.to_string()))));
        let conclusion = libtest_mimic::run(&arguments, self.trials);
        drop(panic::take_hook());
        if arguments.list || not_run.is_empty() {
            return conclusion.exit_code();
        }
        match env::var_os("ROWFERRY_TEST_NOT_RUN_FILE") {
            Some(path) => fs::write(path, not_run).expect("the list of tests not run can be written"),
            None => eprint!("{not_run}"),
        }
        if env::var_os("ROWFERRY_TEST_REQUIRE_ALL").is_some() {
            ExitCode::FAILURE
        } else {
            conclusion.exit_code()
        }
    }

    fn describe_not_run(&self) -> String {
        let line = |(need, topics): (&Need, &BTreeMap<&str, usize>)| {
            let topics: Vec<_> = topics.iter().map(|(topic, count)| format!("{topic} ({count})")).collect();
            format!("NOT RUN, for want of {}: {}\n", need.describe(), topics.join(", "))
        };
        self.not_run.iter().map(line).collect()
    }
}

/// Adds tests whose names start with one topic.
pub struct Topic<'a> {
    suite: &'a mut Suite,
    name: &'static str,
    needs: Vec<Need>,
}

impl Topic<'_> {
    /// The same topic, for tests that have one more need.
    pub fn needing(&mut self, need: Need) -> Topic<'_> {
        Topic { suite: self.suite, name: self.name, needs: [&self.needs[..], &[need]].concat() }
    }

    /// One test for each engine, with an empty store of its own.
    pub fn each(&mut self, name: &str, engines: &[Engine], test: impl Fn(&Store) + Clone + Send + 'static) {
        for &engine in engines {
            let test = test.clone();
            self.add(&format!("{name}::{}", engine.name()), &[engine], move || test(&Store::new(engine)));
        }
    }

    /// One test for each pair of a source and a sink, with two empty stores of its own.
    pub fn routes(
        &mut self,
        name: &str,
        sources: &[Engine],
        sinks: &[Engine],
        test: impl Fn(&Store, &Store) + Clone + Send + 'static,
    ) {
        for &source in sources {
            for &sink in sinks {
                let test = test.clone();
                let name = format!("{name}::{}_to_{}", source.name(), sink.name());
                self.add(&name, &[source, sink], move || test(&Store::new(source), &Store::new(sink)));
            }
        }
    }

    /// One test, which makes its own stores or servers of these engines.
    pub fn add(&mut self, name: &str, engines: &[Engine], test: impl FnOnce() + Send + 'static) {
        let mut unmet: Vec<_> = engines.iter().map(|&engine| Need::Engine(engine)).collect();
        unmet.extend(&self.needs);
        unmet.retain(|need| !need.is_met());
        unmet.sort();
        unmet.dedup();
        for &need in &unmet {
            *self.suite.not_run.entry(need).or_default().entry(self.name).or_default() += 1;
        }
        let trial = Trial::test(format!("{}::{name}", self.name), || {
            panic::catch_unwind(AssertUnwindSafe(test))
                .map_err(|_| PANIC_REPORT.take().unwrap_or_default().into())
        });
        self.suite.trials.push(trial.with_ignored_flag(!unmet.is_empty()));
    }
}
