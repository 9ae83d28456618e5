//! Black-box tests of the built binary against real servers. `scripts/test` starts those and runs this.

mod access;
mod bad_input;
#[cfg(feature = "temporal")]
mod cluster;
#[cfg(all(feature = "parquet", feature = "orc"))]
mod columnar;
mod connections;
mod databases;
mod faults;
mod files;
mod fixtures;
mod folders;
mod follow;
#[cfg(feature = "handler")]
mod handlers;
mod interruption;
#[cfg(feature = "jdbc")]
mod jdbc;
mod jsonl;
#[cfg(feature = "kafka")]
mod kafka;
mod linked;
#[cfg(all(feature = "kafka", feature = "parquet", feature = "s3", feature = "server"))]
mod manual;
mod masking;
mod mixed;
mod modes;
#[cfg(feature = "mongodb")]
mod mongodb;
mod mysql_only;
mod mysql_pooler;
mod names;
mod oceanbase;
#[cfg(feature = "oracle")]
mod oracle;
mod parts;
mod pipelines;
mod reading;
mod refusals;
mod rejects;
mod replicadb;
mod replicat;
mod reports;
mod resuming;
mod retries;
mod rights;
#[cfg(feature = "s3")]
mod s3;
mod schema;
mod selection;
#[cfg(feature = "server")]
mod server;
mod slicing;
#[cfg(feature = "snowflake")]
mod snowflake;
mod sqlite_only;
#[cfg(feature = "sqlserver")]
mod sqlserver;
mod strategies;
mod trail;
mod types;
mod verify;
mod watermarks;
#[cfg(feature = "server")]
mod web;

use std::process::ExitCode;

use rowferry_testkit::Suite;

fn main() -> ExitCode {
    let mut suite = Suite::new(env!("CARGO_BIN_EXE_rowferry"), env!("CARGO_MANIFEST_DIR"));
    access::register(&mut suite.topic("access"));
    bad_input::register(&mut suite.topic("bad_input"));
    #[cfg(feature = "temporal")]
    cluster::register(&mut suite.topic("cluster").needing(rowferry_testkit::Need::Temporal));
    #[cfg(all(feature = "parquet", feature = "orc"))]
    columnar::register(&mut suite.topic("columnar"));
    connections::register(&mut suite.topic("connections"));
    databases::register(&mut suite.topic("databases"));
    faults::register(&mut suite.topic("faults"));
    files::register(&mut suite.topic("files"));
    folders::register(&mut suite.topic("folders"));
    follow::register(&mut suite.topic("follow"));
    #[cfg(feature = "handler")]
    handlers::register(&mut suite.topic("handlers"));
    interruption::register(&mut suite.topic("interruption"));
    #[cfg(feature = "jdbc")]
    jdbc::register(&mut suite.topic("jdbc"));
    jsonl::register(&mut suite.topic("jsonl"));
    #[cfg(feature = "kafka")]
    kafka::register(&mut suite.topic("kafka").needing(rowferry_testkit::Need::Kafka));
    linked::register(&mut suite.topic("linked"));
    #[cfg(all(feature = "kafka", feature = "parquet", feature = "s3", feature = "server"))]
    manual::register(&mut suite.topic("manual"));
    masking::register(&mut suite.topic("masking"));
    mixed::register(&mut suite.topic("mixed"));
    modes::register(&mut suite.topic("modes"));
    #[cfg(feature = "mongodb")]
    mongodb::register(&mut suite.topic("mongodb"));
    mysql_only::register(&mut suite.topic("mysql_only"));
    mysql_pooler::register(&mut suite.topic("mysql_pooler"));
    names::register(&mut suite.topic("names"));
    #[cfg(feature = "oracle")]
    oracle::register(&mut suite.topic("oracle"));
    oceanbase::register(&mut suite.topic("oceanbase"));
    parts::register(&mut suite.topic("parts"));
    pipelines::register(&mut suite.topic("pipelines"));
    reading::register(&mut suite.topic("reading"));
    refusals::register(&mut suite.topic("refusals"));
    rejects::register(&mut suite.topic("rejects"));
    replicadb::register(&mut suite.topic("replicadb"));
    replicat::register(&mut suite.topic("replicat"));
    reports::register(&mut suite.topic("reports"));
    resuming::register(&mut suite.topic("resuming"));
    retries::register(&mut suite.topic("retries"));
    rights::register(&mut suite.topic("rights"));
    #[cfg(feature = "s3")]
    s3::register(&mut suite.topic("s3"));
    schema::register(&mut suite.topic("schema"));
    selection::register(&mut suite.topic("selection"));
    #[cfg(feature = "server")]
    server::register(&mut suite.topic("server"));
    slicing::register(&mut suite.topic("slicing"));
    #[cfg(feature = "snowflake")]
    snowflake::register(&mut suite.topic("snowflake"));
    sqlite_only::register(&mut suite.topic("sqlite_only"));
    #[cfg(feature = "sqlserver")]
    sqlserver::register(&mut suite.topic("sqlserver").needing(rowferry_testkit::Need::Tds));
    strategies::register(&mut suite.topic("strategies"));
    trail::register(&mut suite.topic("trail"));
    types::register(&mut suite.topic("types"));
    verify::register(&mut suite.topic("verify"));
    watermarks::register(&mut suite.topic("watermarks"));
    #[cfg(feature = "server")]
    web::register(&mut suite.topic("web").needing(rowferry_testkit::Need::Browser));
    suite.run()
}
