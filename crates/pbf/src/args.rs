//! The command line.

use crate::db::args::{CacheKeys, Slot, Tables};
use clap::{Parser, Subcommand, value_parser};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

const EXIT_STATUS: &str = "\
Exit status:
  0  done; after a rebuild, every filter or shard is wholly new
  1  failed or interrupted; after a rebuild, every filter or shard is wholly old
  2  wrong arguments
  3  done for some shards only; the message lists them
  4  the server did not say whether the last step took effect";

/// Fills, rebuilds and watches cacheguard's Bloom filters.
#[derive(Parser)]
#[command(name = "pbf", version, after_help = EXIT_STATUS)]
pub struct Args {
    #[command(subcommand)]
    pub action: Action,
    #[command(flatten)]
    pub server: Server,
}

#[derive(Subcommand)]
pub enum Action {
    /// Keep a filter and its cached rows in step with a table, by the database's log
    Follow(Follow),
    /// Stop that for good, and drop what it made in the database
    Unfollow(Unfollow),
    /// Replace a filter with the ids of a table, or those that COMMAND prints, under live traffic
    #[command(after_help = EXIT_STATUS)]
    Rebuild(Rebuild),
    /// List the ids of a table that its filter lacks, and fail if there are any
    Verify(Tables),
    /// Add the ids of a file to the live filter
    Add(Add),
    /// Show a filter's figures and advice, or list every filter
    Stats(Stats),
    /// Fail, with the reason, unless the filters are enforcing and have no advice
    Check(Chosen),
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("database").args(["db", "config"]).conflicts_with("Format"))]
#[command(group = clap::ArgGroup::new("source").args(["db", "config", "command"]))]
pub struct Rebuild {
    #[command(flatten)]
    pub tables: Tables,
    /// Ids to make room for, over all shards [default: twice what the table or filter holds]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    #[arg(conflicts_with = "config")]
    pub capacity: Option<u64>,
    /// False-positive rate, such as 0.001 [default: the filter's own]
    #[arg(long, conflicts_with = "config", value_name = "RATE", value_parser = rate)]
    pub error: Option<f64>,
    /// Keep integer ids in a bitmap, with no false positive [default: as the filter is; from a
    /// table, if that is smaller]
    #[arg(long)]
    pub exact: bool,
    /// Make a Bloom filter
    #[arg(long, conflicts_with = "exact")]
    pub no_exact: bool,
    /// Time for open transactions to end before COMMAND starts
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = seconds)]
    #[arg(conflicts_with = "database")]
    pub grace: Duration,
    /// Leave the new filter warming, so that it refuses nothing
    #[arg(long)]
    pub no_enforce: bool,
    /// Stay running, and rebuild whenever the filter is suspect, lost, caught out or worn
    #[arg(long, conflicts_with = "no_enforce", requires = "source")]
    pub watch: bool,
    /// Refuse if there are this much fewer ids than the filter holds
    #[arg(long, value_name = "PERCENT", default_value = "50", value_parser = percent)]
    pub max_shrink: f64,
    /// Commit even if the ids look cut short, or are unknown to the live filter
    #[arg(long)]
    pub force: bool,
    /// The program that prints every id, and its arguments. A followed filter needs none
    #[arg(last = true)]
    #[arg(conflicts_with_all = ["database", "table", "item"])]
    pub command: Vec<OsString>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(clap::Args)]
pub struct Follow {
    #[command(flatten)]
    pub tables: Tables,
    #[command(flatten)]
    pub cache_keys: CacheKeys,
    /// False-positive rate, such as 0.001 [default: the filter's own]
    #[arg(long, conflicts_with = "config", value_name = "RATE", value_parser = rate)]
    pub error: Option<f64>,
    #[command(flatten)]
    pub slot: Slot,
    /// Have PostgreSQL keep this much of the log that was read, for a Redis that loses writes
    #[arg(long, value_name = "SECONDS", default_value = "120", value_parser = value_parser!(u32).range(2..))]
    pub keep_log: u32,
}

#[derive(clap::Args)]
pub struct Unfollow {
    #[command(flatten)]
    pub tables: Tables,
    #[command(flatten)]
    pub slot: Slot,
}

#[derive(clap::Args)]
pub struct Add {
    #[command(flatten)]
    pub filter: Filter,
    /// The ids, or - for standard input
    #[arg(default_value = "-")]
    pub file: PathBuf,
    /// Then declare the filter complete, so that it refuses other ids
    #[arg(long)]
    pub enforce: bool,
    /// Create the filter if it is missing, with room for this many ids over all shards
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub capacity: Option<u64>,
    /// False-positive rate of a filter that --capacity creates [default: the other shards', or 0.01]
    #[arg(long, value_name = "RATE", value_parser = rate, requires = "capacity")]
    pub error: Option<f64>,
    /// Have --capacity create an exact set, which keeps integer ids in a bitmap
    #[arg(long, requires = "capacity")]
    pub exact: bool,
    #[command(flatten)]
    pub format: Format,
}

#[derive(clap::Args)]
pub struct Stats {
    #[command(flatten)]
    pub chosen: Chosen,
    /// Refresh until Ctrl-C, with each answer's rate
    #[arg(long)]
    pub watch: bool,
    /// Time between refreshes
    #[arg(long, value_name = "SECONDS", value_parser = positive_seconds)]
    #[arg(default_value = "1", requires = "watch")]
    pub interval: Duration,
    /// Print one line of JSON for each filter
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
pub struct Chosen {
    /// A filter's key, or the name that its shards share [default: every filter]
    #[arg(value_name = "FILTER")]
    pub names: Vec<OsString>,
    /// Use the N filters {FILTER:0}, {FILTER:1}... [default: as many as exist]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..), requires = "names")]
    pub shards: Option<u16>,
}

#[derive(clap::Args)]
pub struct Filter {
    /// The filter's key, or the name that its shards share
    #[arg(value_name = "FILTER")]
    pub name: OsString,
    /// Use the N filters {FILTER:0}, {FILTER:1}... [default: as many as exist]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..))]
    pub shards: Option<u16>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Input")]
pub struct Format {
    /// Read CSV or TSV with a header line, and take this column
    #[arg(long, value_name = "NAME")]
    pub column: Option<String>,
    /// Take each line, or each value of --column, as it stands, and also unescaped and trimmed
    #[arg(long)]
    pub raw: bool,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Server")]
pub struct Server {
    /// A redis://, rediss:// or unix:// address, where any node of a cluster will do, or
    /// redis+sentinel://HOST:PORT[,HOST:PORT...]/NAME.
    /// Put the password in REDISCLI_AUTH [default: redis://127.0.0.1:6379]
    #[arg(short, long, global = true)]
    pub url: Option<String>,
    /// Time to wait for a reply, or for a server to come back
    #[arg(long, global = true, value_name = "SECONDS", value_parser = positive_seconds)]
    #[arg(default_value = "30")]
    pub timeout: Duration,
    /// Certificates to trust for rediss://, as PEM [default: the system's]
    #[arg(long, global = true, value_name = "FILE")]
    pub cacert: Option<PathBuf>,
    /// Client certificate, as PEM
    #[arg(long, global = true, value_name = "FILE", requires = "key")]
    pub cert: Option<PathBuf>,
    /// Private key of --cert, as PEM
    #[arg(long, global = true, value_name = "FILE", requires = "cert")]
    pub key: Option<PathBuf>,
}

impl Server {
    /// With a config file's address, unless `--url` was given.
    pub fn or_url(&self, url: &Option<String>) -> Self {
        Self { url: self.url.clone().or_else(|| url.clone()), ..self.clone() }
    }
}

impl From<&Tables> for Filter {
    fn from(tables: &Tables) -> Self {
        Self { name: tables.name.clone().unwrap_or_default(), shards: tables.shards.map(u16::from) }
    }
}

fn rate(text: &str) -> Result<f64, &'static str> {
    let rate = text.parse().ok().filter(|rate| 0.0 < *rate && *rate < 1.0);
    rate.ok_or("expected a number between 0 and 1, such as 0.001")
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim_end_matches('%').parse().ok();
    percent.filter(|percent| (0.0..=100.0).contains(percent)).ok_or("expected 0 to 100")
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected a number of seconds, up to 86400")
}

fn positive_seconds(text: &str) -> Result<Duration, &'static str> {
    Some(seconds(text)?).filter(|time| !time.is_zero()).ok_or("expected more than 0 seconds")
}
