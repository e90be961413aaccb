//! `ascribe diff`

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use ascribe_query::diff::{Basis, Diff, Side};
use ascribe_query::{Query, QueryText};
use ascribe_report::{DiffOptions, DiffReport, Terminal};
use clap::ValueHint;

use super::report::{TABLE_ROWS, parse_percent};
use crate::input::{Input, QueryArgs};

const EXAMPLES: &str = "\
Examples:
  ascribe diff old new                                   What changed, and what is only noise
  ascribe diff old-runs/ new-runs/ --fail-above 5%       A gate, on a folder of runs for each side
  ascribe diff --before a1 a2 a3 --after b1 b2 b3        Several runs, named one by one
  ascribe diff old new --normalise --by thread           Shares, for runs of different lengths
  ascribe diff old new --metric calls --fail-above 0.1%  A gate that no noisy machine can trip
  ascribe diff n1000 n2000 --metric calls --growth 2     What grows faster than the input
  ascribe view new --base old                            The same in a browser";

/// Show what changed between two profiles, or two sets of runs
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A profile, or a folder with one for each run
    #[arg(value_name = "BEFORE", value_hint = ValueHint::AnyPath, required_unless_present = "before")]
    first: Option<PathBuf>,
    /// The same, after the change
    #[arg(value_name = "AFTER", value_hint = ValueHint::AnyPath, required_unless_present = "before")]
    second: Option<PathBuf>,
    /// The runs before the change, instead of BEFORE
    #[arg(long, value_name = "PROFILE", num_args = 1.., requires = "after", conflicts_with = "first")]
    before: Vec<PathBuf>,
    /// The runs after it
    #[arg(long, value_name = "PROFILE", num_args = 1.., requires = "before", conflicts_with = "first")]
    after: Vec<PathBuf>,
    /// Add each side's profiles up as the parts of one run, and do not average them as repeated runs
    #[arg(long)]
    sum: bool,
    /// Compare shares of each run's total
    #[arg(long, alias = "normalize", conflicts_with = "growth")]
    normalise: bool,
    /// AFTER had an input this many times as large: list what grew faster
    #[arg(long, value_name = "FACTOR", value_parser = parse_factor)]
    growth: Option<f64>,
    /// Exit with 1 if anything grew beyond noise, and by more than this share of BEFORE's total
    #[arg(long, value_name = "PERCENT", value_parser = parse_threshold)]
    fail_above: Option<f64>,
    /// Rows in each table [default: 15, or all with --json]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// With --json: give tree nodes down to this share
    #[arg(long, value_name = "PERCENT", default_value = "0.1%", value_parser = parse_percent)]
    min_share: f64,
    /// Print JSON with a versioned schema
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    query: QueryArgs,
}

fn parse_factor(text: &str) -> Result<f64, &'static str> {
    let factor = text.trim_end_matches('x').parse().ok().filter(|factor: &f64| *factor > 1.0 && factor.is_finite());
    factor.ok_or("write how many times as large AFTER's input is, above 1, such as 2")
}

fn parse_threshold(text: &str) -> Result<f64, &'static str> {
    let percent =
        text.trim_end_matches('%').parse().ok().filter(|percent: &f64| *percent >= 0.0 && percent.is_finite());
    percent.map(|percent| percent / 100.0).ok_or("write a share such as 5%")
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let query = args.query.parse()?;
    let basis = if args.normalise { Basis::Normalised } else { args.growth.map_or(Basis::Absolute, Basis::Growth) };
    let before = Input::find(args.first.into_iter().chain(args.before).collect())?;
    let after = Input::find(args.second.into_iter().chain(args.after).collect())?;
    let mut diff = Diff::new(&query, basis);
    // Generated code's methods say little, so a diff of queries also names their operators.
    let mut by_operator = None;
    let operators = Query::parse(QueryText { by: vec!["operator".into()], ..query.text.clone() })?;
    for (side, input) in [(Side::Before, before), (Side::After, after)] {
        for run in if args.sum { vec![input] } else { input.runs() } {
            let profile = run.load_for(&query)?;
            diff.add(side, &profile).with_context(|| format!("cannot compare {}", run.name()))?;
            if query.text.by.is_empty() && profile.has_plans() {
                by_operator.get_or_insert_with(|| Diff::new(&operators, basis)).add(side, &profile)?;
            }
        }
    }
    let comparison = diff.compare().context("each side needs a profile")?;
    let top = args.top.unwrap_or(if args.json { usize::MAX } else { TABLE_ROWS });
    let options = DiffOptions { top, min_share: args.min_share, fail_above: args.fail_above };
    let report = DiffReport::new(&comparison, by_operator.and_then(Diff::compare).as_ref(), &query, &options);
    let mut out = BufWriter::new(io::stdout().lock());
    let written = match args.json {
        true => serde_json::to_writer_pretty(&mut out, &report).map_err(io::Error::from).and_then(|()| writeln!(out)),
        false => out.write_all(report.render(Terminal::of(io::stdout())).as_bytes()),
    };
    let written = written.and_then(|()| out.flush());
    // A reader that has seen enough must not turn a failed gate into a success.
    if report.has_failed() {
        return Ok(ExitCode::FAILURE);
    }
    Ok(written.map(|()| ExitCode::SUCCESS)?)
}
