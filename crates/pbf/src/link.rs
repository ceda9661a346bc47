//! From the command line and the environment to a connection.

use crate::args;
use crate::error::{Error, Result};
use crate::interrupt;
pub use cacheguard::link::Link;
use cacheguard::link::{Client, Options, Tls};
use std::path::PathBuf;

pub fn open(args: &args::Server) -> Result<Link> {
    Ok(client(args)?.link()?)
}

pub fn client(args: &args::Server) -> Result<Client> {
    let url = args.url.as_deref().unwrap_or("redis://127.0.0.1:6379");
    let from_env = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let read = |path: &Option<PathBuf>| -> Result<Option<Vec<u8>>> {
        let Some(path) = path else { return Ok(None) };
        let failed = |error| Error::new(format!("cannot read {}: {error}", path.display()));
        std::fs::read(path).map(Some).map_err(failed)
    };
    let has_certificates = args.cacert.is_some() || args.cert.is_some();
    if has_certificates && !url.starts_with("rediss") && !url.starts_with("valkeys") {
        return Err(Error::new("--cacert, --cert and --key need a rediss:// address"));
    }
    let tls = Tls { roots: read(&args.cacert)?, identity: read(&args.cert)?.zip(read(&args.key)?) };
    let options = Options {
        timeout: args.timeout,
        password: from_env("REDISCLI_AUTH").or_else(|| from_env("VALKEYCLI_AUTH")),
        sentinel_password: from_env("SENTINEL_AUTH"),
        tls: has_certificates.then_some(tls),
        cancel: Some(interrupt::flag()),
    };
    Ok(Client::open(url, options)?)
}
