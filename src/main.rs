//! The `ascribe` command: parses the call, runs one verb, and turns its outcome into an exit code.

mod allocator;
mod chunk_levels;
mod cli;
mod commands;
mod disclosure;
mod input;
mod output;
mod parts;
mod push;

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use ascribe_query::QueryError;
use ascribe_query::text::printable;
use clap::Parser;

fn main() -> ExitCode {
    allocator::report_missing_stacks();
    cli::Cli::parse().run().unwrap_or_else(|error| {
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        let lines: Vec<_> = format!("{error:#}").lines().map(|line| printable(line).into_owned()).collect();
        let _ = writeln!(io::stderr(), "ascribe: {}", lines.join("\n"));
        if error.is::<QueryError>() || error.is::<cli::Mistake>() { ExitCode::from(2) } else { ExitCode::FAILURE }
    })
}
