//! `ascribe doctor`

use std::io::{self, Write};
use std::process::ExitCode;

use ascribe_query::text::printable;
use ascribe_record::Verdict;

const EXAMPLES: &str = "\
Examples:
  ascribe doctor                          For this user
  kubectl exec POD -- ascribe doctor      Inside a container";

/// Say what works on this machine, and how to get the rest
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {}

pub fn run(Args {}: Args) -> anyhow::Result<ExitCode> {
    let checks = ascribe_record::checks();
    let mut out = io::stdout().lock();
    for check in &checks {
        let verdict = match check.verdict {
            Verdict::Works => "ok",
            Verdict::Limited => "limited",
            Verdict::Broken => "broken",
        };
        writeln!(out, "{verdict:<8}{:<15}{}", check.topic, printable(&check.detail))?;
    }
    Ok(if checks.iter().any(|check| check.verdict == Verdict::Broken) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
