//! `ascribe report`

use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::ExitCode;

use ascribe_query::Query;
use ascribe_report::{Options, Report, Terminal};

use crate::disclosure::{Disclosure, ShowArgs};
use crate::input::{Input, ProfileArgs, QueryArgs};

const EXAMPLES: &str = "\
Examples:
  ascribe report                              The newest profile in this directory
  ascribe report --callers 'HashMap.resize'   Who calls it
  ascribe report --by thread,code --from 10s  Each thread's call tree, after the first ten seconds
  ascribe report --metric alloc --by class    What is allocated
  ascribe report --json | jq '.methods[0]'    The hottest method, for a script";

pub const TABLE_ROWS: usize = 15;
const SUMMARY_ROWS: usize = 5;

/// Show a profile as tables and trees
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    profiles: ProfileArgs,
    #[command(flatten)]
    secrets: ShowArgs,
    /// Show who calls the matching frames
    #[arg(long, value_name = "REGEX")]
    callers: Option<String>,
    /// Rows in each table [default: 15, or all with --json]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Show tree nodes down to this share, such as 0.1% [default: what fits about a screen]
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    min_share: Option<f64>,
    /// Also show notes on how the profile was made
    #[arg(short, long)]
    verbose: bool,
    /// Print JSON with a versioned schema
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    query: QueryArgs,
}

pub fn parse_percent(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim_end_matches('%').parse().ok().filter(|percent| (0.0..=100.0).contains(percent));
    percent.map(|percent: f64| percent / 100.0).ok_or("write a share from 0% to 100%")
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let query = args.query.parse()?;
    let profile = args.profiles.find()?.disclosing(args.secrets).load_for(&query)?;
    let top = args.top.unwrap_or(if args.json { usize::MAX } else { TABLE_ROWS });
    let report = Report::new(&profile, &query, &Options { top, min_share: args.min_share, callers: args.callers })?;
    let mut out = BufWriter::new(io::stdout().lock());
    if args.json {
        serde_json::to_writer_pretty(&mut out, &report).map_err(io::Error::from)?;
        writeln!(out)?;
    } else {
        out.write_all(ascribe_report::render(&report, Terminal::of(io::stdout()), args.verbose).as_bytes())?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

/// The short, plain report that ends a recording on standard error. It ends in a newline.
pub fn summary(dir: &Path) -> anyhow::Result<String> {
    let query = Query::default();
    let profile = Input::find(vec![dir.into()])?.disclosing(Disclosure::ShortCommand).load_for(&query)?;
    let terminal = Terminal { colour: false, ..Terminal::of(io::stderr()) };
    Ok(ascribe_report::summary(&Report::brief(&profile, &query, SUMMARY_ROWS)?, terminal))
}
