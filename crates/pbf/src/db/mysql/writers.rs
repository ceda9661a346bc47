//! The transactions that were open at one moment.

use super::connection::Connection;
use crate::error::Result;
use crate::interrupt;
use std::time::Duration;

/// InnoDB renews its list of transactions only after nobody has read it for 100 ms.
const PAUSE_MS: std::ops::Range<u64> = 110..250;

#[derive(PartialEq)]
struct Transaction {
    /// 0 for a prepared XA transaction that has left its session.
    session: u64,
    started: String,
}

/// Fails unless the account may list transactions.
pub fn check(sql: &mut Connection) -> Result<()> {
    // Unlike the list itself, this leaves the next reading of it fresh.
    sql.run("SELECT 1 FROM information_schema.INNODB_CMP")
}

/// Waits until every transaction that is open now, and may write, has ended.
pub fn wait(sql: &mut Connection, waiting: &mut dyn FnMut(&str) -> Result<()>) -> Result<()> {
    let mut awaited: Option<Vec<Transaction>> = None;
    loop {
        if let Some(mut open) = open(sql)? {
            if let Some(earlier) = &awaited {
                open.retain(|now| {
                    let is_same =
                        |then: &Transaction| then.session == now.session || now.session == 0;
                    earlier.iter().any(|then| then.started == now.started && is_same(then))
                });
            }
            match open.first() {
                None => return Ok(()),
                Some(Transaction { session: 0, started }) => {
                    waiting(&format!("the prepared XA transaction of {started}"))?;
                }
                Some(Transaction { session, started }) => {
                    waiting(&format!(
                        "the transaction that connection {session} began at {started}"
                    ))?;
                }
            }
            awaited = Some(open);
        } else if awaited.is_none() {
            waiting("a pause in others' reading of information_schema.INNODB_TRX")?;
        }
        interrupt::sleep(Duration::from_millis(fastrand::u64(PAUSE_MS)))?;
    }
}

/// `None` if the list is an old one, which shows by its lacking the very query that reads it.
fn open(sql: &mut Connection) -> Result<Option<Vec<Transaction>>> {
    let nonce = fastrand::u64(..);
    sql.run("START TRANSACTION WITH CONSISTENT SNAPSHOT")?;
    let list: Vec<(bool, u64, String)> = sql.all(&format!(
        "SELECT IFNULL(trx_query LIKE '%{nonce}%', 0) AS ours, trx_mysql_thread_id, trx_started \
         FROM information_schema.INNODB_TRX \
         WHERE trx_mysql_thread_id = CONNECTION_ID() OR NOT trx_is_read_only"
    ))?;
    sql.run("COMMIT")?;
    let is_fresh = list.iter().any(|(is_ours, ..)| *is_ours);
    let others = list.into_iter().filter(|(is_ours, ..)| !is_ours);
    Ok(is_fresh
        .then(|| others.map(|(_, session, started)| Transaction { session, started }).collect()))
}
