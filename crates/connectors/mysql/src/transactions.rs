//! The server's open transactions, for which a watermark waits.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use rowferry_core::Result;
use rowferry_sql::{OpenTransactions, Session};

use crate::protocol::{text, unless_refused};
use crate::session::MySql;
use crate::snapshot::BEGIN;

/// InnoDB renews its list only once nobody has read it for 100 ms.
const RENEWAL: Duration = Duration::from_millis(110);
const MOST_LOOKS: u32 = 6;

impl MySql {
    /// Those that have begun to write, in any database; `None` without PROCESS.
    pub fn writing_transactions(&mut self) -> Result<Option<OpenTransactions>> {
        if self.server().is_oceanbase {
            return Ok(None);
        }
        let mut open = OpenTransactions { is_partial: true, ..OpenTransactions::default() };
        for look in 0..MOST_LOOKS {
            self.cancel.sleep(RENEWAL * look)?;
            // A list that has this very query in it is a new one.
            let mark = RandomState::new().hash_one(look);
            self.execute(BEGIN)?;
            let reply = unless_refused(self.connection.run(&format!(
                "SELECT trx_query LIKE '%{mark}%', trx_id, trx_rows_modified > 0 OR trx_state = 'LOCK WAIT' \
                 FROM information_schema.innodb_trx"
            )))?;
            self.execute("COMMIT")?;
            let Some(reply) = reply.filter(|reply| reply.warning_count == 0) else { return Ok(None) };
            let writing = reply.rows.iter().filter(|row| text(row, 2) == "1");
            open.running = writing.map(|row| text(row, 1).to_owned()).collect();
            if reply.rows.iter().any(|row| text(row, 0) == "1") {
                break;
            }
        }
        Ok(Some(open))
    }
}
