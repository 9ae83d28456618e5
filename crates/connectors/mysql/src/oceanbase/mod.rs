//! Where OceanBase's MySQL mode differs from MySQL.
//!
//! Its LOAD DATA is never used: it commits by itself, cuts values without a warning, and counts the rows that it
//! skips as stored. It runs INSERTs on the server, so sending those ourselves loses no time.

mod ddl;
mod locks;
mod partitions;
mod settings;
mod snapshot;

use std::time::Duration;

pub use ddl::is_brief;
use rowferry_core::Result;
use rowferry_sql::Row;
pub use settings::{DEFAULT_PORT, Tenancy};

use crate::catalog::first_cells;
use crate::protocol::{Connection, number, text};
use crate::server::Server;

pub const NAME: &str = "OceanBase";
/// In microseconds, and the most that the server takes. Its defaults would end a statement after 10 seconds.
const FOREVER: u64 = 3_216_672_000_000_000;
const LOCK_WAIT: Duration = Duration::from_secs(30);

/// Lifts the time limits, and corrects what the server's MySQL variables say of it.
pub fn set_up(connection: &mut Connection, server: Server) -> Result<Server> {
    connection.run(&format!(
        "SET ob_query_timeout = {FOREVER}, ob_trx_timeout = {FOREVER}, ob_trx_idle_timeout = {FOREVER}, \
         ob_trx_lock_timeout = {}, ob_read_consistency = STRONG",
        LOCK_WAIT.as_micros()
    ))?;
    // A proxy greets with an id of its own, which another proxy may have given to somebody else.
    let own_id = connection.query("SELECT CONNECTION_ID()")?.first().and_then(|row| number(row, 0));
    connection.id = own_id.unwrap_or(connection.id);
    Ok(Server {
        // A tenant may claim to be MySQL 8, without having its catalog.
        version: [5, 7, 25],
        has_local_infile: false,
        collations: Some(first_cells(connection.query("SHOW COLLATION")?).into()),
        ..server
    })
}

/// The catalog prints the labels of an ENUM or a SET with no escapes. One that holds `','` passes for two, and is
/// then refused as a value.
pub fn with_escaped_labels(declaration: &str) -> String {
    let parts = declaration.split_once("('").and_then(|(name, rest)| Some((name, rest.strip_suffix("')")?)));
    let Some((name, labels)) = parts else { return declaration.to_owned() };
    let labels: Vec<String> =
        labels.split("','").map(|label| label.replace('\\', r"\\").replace('\'', "''")).collect();
    format!("{name}('{}')", labels.join("','"))
}

/// The estimate on the first line of a plan, which is drawn as `|0 |OPERATOR|NAME|EST.ROWS|EST.TIME|`.
pub fn expected_rows(plan: &[Row]) -> Option<u64> {
    let top = plan.iter().flat_map(|row| text(row, 0).lines()).find(|line| line.starts_with("|0 "))?;
    top.rsplit('|').nth(2)?.trim().parse().ok()
}
