//! `pbf rebuild --db`: the ids of a table.

use crate::args::{Filter, Rebuild, Server};
use crate::build::Size;
use crate::db::config::{Config, FilterSpec};
use crate::db::{self, Database, Items};
use crate::error::{Error, Result};
use crate::input::{Ending, Sink};
use crate::link::{self, Link};
use crate::loader::Loader;
use crate::outcome::Status;
use crate::rebuild::{self, Source};
use crate::target::Target;
use crate::{interrupt, terminal, watch};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A wait that is longer than this is worth a line in a log.
const LONG_WAIT: Duration = Duration::from_secs(1);

/// One filter's table.
pub struct Scanned {
    database: Arc<dyn Database>,
    index: usize,
    expected: u64,
    pub spec: FilterSpec,
}

/// Checks every table before anything is changed.
pub fn open(server: &Server, config: &Config) -> Result<(Link, Vec<Scanned>)> {
    let database = db::source(config)?;
    let table = |(index, spec): (usize, &FilterSpec)| {
        database.check_scan(index)?;
        Ok(Scanned { database: database.clone(), index, expected: 0, spec: spec.clone() })
    };
    let tables = config.filters.iter().enumerate().map(table).collect::<Result<_>>()?;
    Ok((link::open(&server.or_url(&config.redis))?, tables))
}

/// One filter after another, so that only one takes twice its memory.
pub fn rebuild(server: &Server, args: &Rebuild) -> Result<Status> {
    let (mut link, tables) = open(server, &args.tables.config(|_| ())?)?;
    if args.watch {
        return watch::run(
            &mut link,
            args,
            tables.into_iter().map(|table| (table.filter(), table)),
        );
    }
    let mut statuses = Vec::new();
    for mut table in tables {
        let replaced = interrupt::check().and_then(|()| table.target(&mut link));
        let replaced = replaced
            .and_then(|mut target| rebuild::replace(&mut link, args, &mut target, &mut table));
        statuses.push(replaced.unwrap_or_else(|error| {
            terminal::warn(error);
            terminal::warn(format!("{} is wholly old", table.spec.name));
            Status::Failed
        }));
    }
    Ok(match statuses[0] {
        _ if statuses.contains(&Status::Unknown) => Status::Unknown,
        first if statuses.iter().all(|status| *status == first) => first,
        _ => Status::Mixed,
    })
}

impl Scanned {
    pub fn target(&self, link: &mut Link) -> Result<Target> {
        Target::find(link, &self.filter())
    }

    fn filter(&self) -> Filter {
        Filter { name: self.spec.name.clone().into(), shards: self.spec.shards.map(u16::from) }
    }

    pub fn each_item(&self, take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.database.scan(self.index, &mut Items(take))
    }
}

impl Source for Scanned {
    fn size(&mut self, target: &Target, asked: Size) -> Result<Size> {
        let (table, error) = (self.database.size(self.index)?, asked.error.or(self.spec.error));
        self.expected = table.items;
        let plan = table.plan(target.filters.len() as u16, error.or(target.error_rate()));
        let capacity = asked.capacity.or(Some(plan.capacity));
        Ok(Size { capacity, error, exact: asked.exact.or(Some(plan.exact)) })
    }

    fn expected(&self, _target: &Target) -> u64 {
        self.expected
    }

    fn settings(&self) -> &[(String, String)] {
        &self.spec.settings
    }

    fn wait(&mut self) -> Result<()> {
        let (start, mut told) = (Instant::now(), String::new());
        self.database.wait_for_writers(&mut |whom| {
            if whom != told && start.elapsed() > LONG_WAIT {
                terminal::warn(format!("waiting for {whom} to end"));
                told = whom.into();
            }
            interrupt::check()
        })
    }

    fn read(&mut self, loader: &mut Loader) -> Result<Ending> {
        self.each_item(|item| {
            loader.push(item).map_err(|error| match error {
                Error::Rule(_) => Error::new(format!(
                    "{} in {} {error}",
                    terminal::excerpt(item),
                    self.spec.table
                )),
                other => other,
            })
        })?;
        Ok(Ending::Newline)
    }
}
