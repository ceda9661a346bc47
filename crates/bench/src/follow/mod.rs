//! `pbf follow`, beside the database's own reader of its log and Debezium.

mod database;
mod faults;
mod pace;
mod probes;
mod process;

use crate::report::Report;
use crate::rig::Rig;
use database::Database;
use testkit::Flavor;

pub fn postgres(_: &mut Rig, report: &mut Report) {
    pace::compare(&Database::postgres(), report);
}

pub fn mysql(_: &mut Rig, report: &mut Report) {
    pace::compare(&Database::mysql(Flavor::MySql), report);
}

pub fn mariadb(_: &mut Rig, report: &mut Report) {
    pace::compare(&Database::mysql(Flavor::MariaDb), report);
}

pub fn faults(_: &mut Rig, report: &mut Report) {
    report.table("Until all enforce again, s | Database | Median | Longest | Target");
    faults::time(&Database::postgres(), report);
    for flavor in Flavor::BOTH {
        faults::time(&Database::mysql(flavor), report);
    }
}
