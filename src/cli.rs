//! The verbs. Each is a module of `commands` with an `Args` and a `run`.

use std::fmt;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::commands::{completions, diff, doctor, export, merge, record, report, spark_jar, sql, view};

const EXAMPLES: &str = "\
Examples:
  ascribe record -- java -jar app.jar    Profile a command and its children
  ascribe record -p 4242 -d 30s          Profile a running process
  ascribe report                         Show the newest profile in the terminal
  ascribe view                           Show it in a browser
  ascribe diff old new                   Show what changed
  ascribe doctor                         Check what works on this machine";

#[derive(Parser)]
#[command(name = "ascribe", version, about, after_help = EXAMPLES, max_term_width = 110)]
pub struct Cli {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
    Record(record::Args),
    Report(report::Args),
    View(view::Args),
    Diff(diff::Args),
    Merge(merge::Args),
    Export(export::Args),
    Sql(sql::Args),
    SparkJar(spark_jar::Args),
    Doctor(doctor::Args),
    Completions(completions::Args),
}

impl Cli {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self.verb {
            Verb::Record(args) => record::run(args),
            Verb::Report(args) => report::run(args),
            Verb::View(args) => view::run(args),
            Verb::Diff(args) => diff::run(args),
            Verb::Merge(args) => merge::run(args),
            Verb::Export(args) => export::run(args),
            Verb::Sql(args) => sql::run(args),
            Verb::SparkJar(args) => spark_jar::run(args),
            Verb::Doctor(args) => doctor::run(args),
            Verb::Completions(args) => completions::run(args),
        }
    }
}

/// A mistake in the call that clap cannot see. It ends the program with exit code 2.
#[derive(Debug)]
pub struct Mistake(pub String);

impl fmt::Display for Mistake {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Mistake {}
