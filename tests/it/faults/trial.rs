//! Holds runs at one point after another, and judges what each fault leaves behind.

use rowferry_testkit::{Address, Outcome, Proxy, Rows, Run, Running, Store, Table, rowferry, wait_until};

use crate::fixtures::bulky;

pub const ROW_COUNT: u32 = 600;

#[derive(Clone, Copy, Debug)]
pub struct Way {
    pub options: &'static [&'static str],
    /// Whether the sink lacks the table.
    pub creates: bool,
}

/// Each leaves the same rows.
pub const WAYS: [Way; 5] = [
    Way { options: &["--mode=complete", "--strategy=parallel"], creates: false },
    Way { options: &["--mode=complete", "--strategy=rebuild"], creates: false },
    Way { options: &["--mode=incremental"], creates: false },
    Way { options: &["--mode=complete-atomic"], creates: false },
    Way { options: &["--mode=complete"], creates: true },
];

/// Where the table `bulky` is copied to.
pub trait Sink {
    /// Of the server whose traffic is held.
    fn address(&self) -> Address;

    /// A copy that reaches that server at this address.
    fn run(&self, source: &Store, address: &Address) -> Run;

    /// Leaves [`old_rows`] and an index on `filler`, or no table if the way creates it.
    fn prepare(&self, way: Way);

    fn rows(&self) -> Rows;

    /// Its tables and their indexes.
    fn schema(&self) -> Vec<String>;

    /// Waits until the server has noticed that a run is gone.
    fn settle(&self) {}

    fn ways(&self) -> &'static [Way] {
        &WAYS
    }

    /// For each fault, unless the environment asks for more.
    fn most_points(&self) -> usize {
        usize::MAX
    }

    /// Whether a run takes over from one that is under way.
    fn newer_run_wins(&self) -> bool {
        false
    }

    /// What a run that is kept out says, if it is not told of the other run.
    fn refusal(&self) -> &'static str {
        "another run"
    }
}

pub fn old_rows() -> Table {
    bulky(1..=1).emptied().with([["1", "old"]])
}

pub fn copy_bulky(source: &str, sink: &str) -> Run {
    rowferry().args(["copy", source, sink, "--table=bulky", "-j2"])
}

#[derive(Clone, Copy)]
pub struct Trial<'a> {
    source: &'a Store,
    pub sink: &'a dyn Sink,
    pub way: Way,
    /// So that faults with few points do not all meet the same ways.
    first_way: usize,
}

impl<'a> Trial<'a> {
    pub fn new(source: &'a Store, sink: &'a dyn Sink) -> Self {
        source.create(&bulky(1..=ROW_COUNT));
        Self { source, sink, way: WAYS[0], first_way: 0 }
    }

    pub fn starting_with(self, first_way: usize) -> Self {
        Self { first_way, ..self }
    }

    fn run(&self, address: &Address) -> Run {
        self.sink.run(self.source, address).args(self.way.options)
    }

    pub fn direct_run(&self) -> Run {
        self.run(&self.sink.address())
    }

    /// Holds a run's traffic at `count` points in turn, each time with the next way, and has `strike` end the run.
    /// Returns what the runs that failed have said.
    pub fn at_points(
        &self,
        count: usize,
        options: &[&str],
        strike: impl Fn(&Self, &Proxy, Running) -> Outcome,
    ) -> Vec<String> {
        let (sink, new_rows) = (self.sink, bulky(1..=ROW_COUNT));
        let asked_count = std::env::var("ROWFERRY_TEST_FAULTS").ok().map(|count| count.parse().unwrap());
        let count = asked_count.unwrap_or(count.min(sink.most_points()));
        let new_proxy = || Proxy::in_front_of("127.0.0.1", sink.address());
        let (mut struck_count, mut errors) = (0, Vec::new());
        for (point, &way) in (1..=count).zip(sink.ways().iter().cycle().skip(self.first_way)) {
            sink.prepare(way);
            let (trial, counter) = (Trial { way, ..*self }, new_proxy());
            let schema_before = (!way.creates).then(|| sink.schema());
            trial.run(&counter.address).succeeds();
            let schema = schema_before.unwrap_or_else(|| sink.schema());

            sink.prepare(way);
            // The first third goes to logging in and planning.
            let turns = counter.turn_count() * (count + 1 + 2 * point) / (3 * count + 3);
            let proxy = new_proxy().holding_after_turns(turns);
            let mut running = trial.run(&proxy.address).args(options).start();
            wait_until("the run is held or over", || proxy.is_holding() || running.has_ended());
            struck_count += usize::from(proxy.is_holding());
            let outcome = strike(&trial, &proxy, running);
            proxy.cut();
            sink.settle();
            errors.extend((outcome.code == Some(1)).then(|| outcome.stderr.clone()));
            let place = format!("{:?}, point {point}, after: {}", way.options, outcome.stderr);
            trial.judge(outcome, &new_rows, &place);
            trial.direct_run().succeeds();
            assert_same(&sink.rows(), &new_rows, &place);
            assert_eq!(sink.schema(), schema, "{place}");
        }
        assert!(struck_count > 0, "every run ended before its fault: {errors:?}");
        errors
    }

    fn judge(&self, outcome: Outcome, new_rows: &Table, place: &str) {
        let may_be_partial = match outcome.code {
            Some(0) => return assert_same(&self.sink.rows(), new_rows, place),
            None | Some(137) => false,
            _ => outcome.exited(1).naming(&["error"]).stderr.contains("could not be put back"),
        };
        if !self.way.creates && !may_be_partial {
            let rows = self.sink.rows();
            assert_same(&rows, &if rows.cells.len() == 1 { old_rows() } else { new_rows.clone() }, place);
        }
    }
}

#[track_caller]
fn assert_same(found: &Rows, table: &Table, place: &str) {
    found.assert_equal(&table.rows, &table.rules(), place);
}
