//! `ASCRIBE_LOG`, which shows on standard error why a walk or a read failed.

use std::{env, io};

use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::error::Error;

pub fn start() -> Result<(), Error> {
    let Some(wanted) = env::var("ASCRIBE_LOG").ok().filter(|wanted| !wanted.is_empty()) else { return Ok(()) };
    let targets: Targets = wanted.parse().map_err(|_| Error::LogFilter(wanted))?;
    // Only a second recording in one process finds a subscriber there.
    let _ = tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().with_writer(io::stderr))
        .with(targets)
        .try_init();
    Ok(())
}
