//! The options that say how the sink is loaded.

use std::num::{NonZeroU64, NonZeroUsize};

use clap::Args;
use rowferry_core::{Allowance, Drift, NameCase, Pipeline, RateLimit, Strategy, TableOrder};

use crate::cli::values;

#[derive(Args)]
#[command(next_help_heading = "How to load")]
pub struct LoadArguments {
    /// Permit a lossy conversion, everywhere or in one column: round, zero-dates, non-finite, strip-nul, pad
    /// or empty. Each changed value is counted
    #[arg(long, value_name = "KIND[:COLUMN],…", value_parser = values::allowances)]
    // Written in full, so that clap takes each list for one value.
    allow: Vec<std::vec::Vec<Allowance>>,

    /// The letter case of names taken from the source
    #[arg(long, value_name = "CASE", default_value = "auto", ignore_case = true)]
    #[arg(value_parser = values::name_case())]
    name_case: NameCase,

    /// What happens when the source's columns have changed since the sink table was made
    #[arg(long, value_name = "ACTION", default_value = "stop", ignore_case = true)]
    #[arg(value_parser = values::drift())]
    on_drift: Drift,

    /// The order in which tables are copied
    #[arg(long, default_value = "any", ignore_case = true, value_parser = values::order())]
    order: TableOrder,

    /// How the sink's indexes and constraints are treated during the load, where it is safe
    #[arg(long, default_value = "auto", ignore_case = true, value_parser = values::strategy())]
    // Written in full, so that clap takes `None` for a value instead of for an absent option.
    strategy: std::option::Option<Strategy>,

    /// Do without the fast-load path of SQL Server, Oracle and Teradata
    #[arg(long)]
    no_load_mode: bool,

    /// Let a merge end well although a trigger at the sink has left a column with its old value
    #[arg(long)]
    trust_triggers: bool,

    /// A statement to run at the sink before its tables are looked at
    #[arg(long, value_name = "SQL", value_parser = values::text)]
    before_sql: Vec<String>,

    /// A statement to run at the sink once all tables are loaded
    #[arg(long, value_name = "SQL", value_parser = values::text)]
    after_sql: Vec<String>,

    /// Most rows in a batch, beside the limit in bytes that always applies
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = values::count)]
    batch_rows: Option<NonZeroUsize>,

    /// About how many bytes a batch holds; k, M and G are powers of 1024
    #[arg(long, value_name = "BYTES", allow_negative_numbers = true, value_parser = values::bytes)]
    batch_bytes: Option<NonZeroU64>,

    /// Most bytes of row data a second, over all connections; k, M and G are powers of 1024
    #[arg(long, value_name = "BYTES", allow_negative_numbers = true, value_parser = values::bytes)]
    max_rate: Option<NonZeroU64>,
}

impl LoadArguments {
    pub fn apply(&self, pipeline: &mut Pipeline) {
        pipeline.allow = self.allow.concat();
        pipeline.name_case = self.name_case;
        pipeline.load.drift = self.on_drift;
        pipeline.order = self.order;
        pipeline.load.strategy = self.strategy;
        pipeline.load.load_mode = !self.no_load_mode;
        pipeline.load.trusts_triggers = self.trust_triggers;
        pipeline.before_sql = self.before_sql.clone();
        pipeline.after_sql = self.after_sql.clone();
        pipeline.batch_rows = self.batch_rows;
        pipeline.batch_bytes = self.batch_bytes.map(|bytes| bytes.try_into().unwrap_or(NonZeroUsize::MAX));
        pipeline.rate_limit = self.max_rate.map(RateLimit::Total);
    }
}
