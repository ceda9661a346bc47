//! Where links come from.

use super::address::{Address, Options, Place};
use super::error::Result;
use super::router::Link;
use super::sentinel::Watch;

/// The address of a server, a cluster or a group of Sentinels. Each thread takes a [`Link`] from it.
#[derive(Clone)]
pub struct Client {
    first: Address,
    watch: Option<Watch>,
}

impl Client {
    /// Takes `redis://[USER[:PASSWORD]@]HOST[:PORT][/DB]`, which may be any node of a cluster,
    /// `unix:///PATH`, or `redis+sentinel://[USER[:PASSWORD]@]HOST[:PORT][,HOST[:PORT]...]/NAME[/DB]`.
    /// For TLS, write `rediss` in place of `redis`.
    pub fn open(url: &str, options: Options) -> Result<Self> {
        Ok(match Place::parse(url, &options)? {
            Place::Node(first) => Self { first: *first, watch: None },
            Place::Sentinels { name, sentinels } => Self {
                first: sentinels[0].clone(),
                watch: Some(Watch::start(&name, sentinels, options.sentinel_password)),
            },
        })
    }

    /// Connects, or fails at once. From then on the link makes its connections again by itself.
    pub fn link(&self) -> Result<Link> {
        let first = match &self.watch {
            Some(watch) => Address::clone(&*watch.wait(|| self.first.is_cancelled())?),
            None => self.first.clone(),
        };
        Link::open(first, self.watch.clone())
    }
}
