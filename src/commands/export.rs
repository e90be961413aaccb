//! `ascribe export`

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use ascribe_formats::export::{Export, collapsed, csv, firefox, jfr, otlp, perfetto, pprof, speedscope, svg};
use ascribe_model::{Severity, Status};
use ascribe_query::amount::human;
use ascribe_query::text::printable;
use ascribe_query::{Detail, Profile, Recursion};
use ascribe_web::{Sources, html};

use crate::cli::Mistake;
use crate::disclosure::ShareArgs;
use crate::input::{BaseArgs, Input, ProfileArgs, QueryArgs};

const EXAMPLES: &str = "\
Examples:
  ascribe export --format html -o profile.html        The viewer in one file, to send to a colleague
  ascribe export --format svg -o flame.svg            A flame graph
  ascribe export --format pprof -o cpu.pb.gz          For `go tool pprof`
  ascribe export --format jfr -o profile.jfr          For IntelliJ and Mission Control
  ascribe export --format csv --by host,code          A table of each host's methods
  ascribe export --format collapsed --by thread,code  Stacks under their threads, for other tools";

/// Write a profile in another format
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    profiles: ProfileArgs,
    #[command(flatten)]
    secrets: ShareArgs,
    #[arg(long)]
    format: Format,
    /// The file to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// With html: put the costliest source files from this directory or source jar into the file; may be repeated
    #[arg(long = "source", value_name = "DIR")]
    sources: Vec<PathBuf>,
    #[command(flatten)]
    base: BaseArgs,
    #[command(flatten)]
    query: QueryArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// `root;..;leaf VALUE` on each line
    Collapsed,
    /// The self and total of each name, for a spreadsheet
    Csv,
    /// For profiler.firefox.com
    Firefox,
    /// The viewer in one file
    Html,
    /// A flight recording, for IntelliJ and Mission Control
    Jfr,
    /// OpenTelemetry's profiles, as protobuf
    Otlp,
    /// A trace for ui.perfetto.dev
    Perfetto,
    /// For `go tool pprof`, gzipped
    Pprof,
    /// For speedscope.app
    Speedscope,
    /// A flame graph
    Svg,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (query, input) = (args.query.parse()?, args.profiles.find()?.disclosing(&args.secrets));
    if let Some(output) = &args.output {
        refuse_to_overwrite(&input, output)?;
    }
    if args.output.is_none()
        && matches!(args.format, Format::Jfr | Format::Otlp | Format::Perfetto | Format::Pprof)
        && io::stdout().is_terminal()
    {
        return Err(Mistake("this format is binary: name a file with -o".into()).into());
    }
    if args.format != Format::Html && !args.sources.is_empty() {
        return Err(Mistake("only --format html holds source: leave out --source".into()).into());
    }
    if args.format != Format::Html && !args.base.base.is_empty() {
        return Err(Mistake("only --format html holds a comparison: leave out --base".into()).into());
    }
    let (sources, base) = (Sources::new(&args.sources)?, args.base.load(&input)?);
    let has_times =
        matches!(args.format, Format::Html | Format::Firefox | Format::Jfr | Format::Perfetto | Format::Speedscope);
    let profile = if has_times { input.load(Detail::Events)? } else { input.load_for(&query)? };
    let (selection, title) = (profile.select(&query)?, input.title(&profile));
    warn(&profile);
    let tree = || selection.tree(&query.by, Recursion::Keep);
    let export = Export { selection: &selection, by: &query.by, title: &title };
    let write = |out: &mut dyn Write| {
        let out = &mut BufWriter::new(out);
        match args.format {
            Format::Collapsed => collapsed::write(&tree(), &profile.labels, out)?,
            Format::Csv => csv::write(&export, out)?,
            Format::Firefox => firefox::write(&export, out)?,
            Format::Jfr => {
                // Unless one metric was asked for, the recording has all that its readers know.
                let others =
                    jfr::EVENT_METRICS.iter().filter(|&&name| query.text.metric.is_none() && name != selection.metric);
                let others: Vec<_> = others.filter_map(|name| profile.select(&query.with_metric(name)).ok()).collect();
                jfr::write(&export, &others, out)?;
            }
            Format::Otlp => otlp::write(&export, out)?,
            Format::Perfetto => perfetto::write(&export, out)?,
            Format::Pprof => pprof::write(&export, out)?,
            Format::Speedscope => speedscope::write(&export, out)?,
            Format::Html => {
                let page = html::page(&profile, &title, &query, &sources.with_jdk(&profile), base.as_ref());
                out.write_all(page.map_err(io::Error::other)?.as_bytes())?;
            }
            Format::Svg => {
                let (tree, unit) = (tree(), selection.unit);
                let subtitle = &format!("{}: {}; {}", selection.metric, human(tree.total(), unit), profile.quality);
                svg::write(&tree, &profile.labels, unit, &svg::Heading { title: &title, subtitle }, out)?;
            }
        }
        out.flush()
    };
    match &args.output {
        Some(path) => crate::output::write(path, args.secrets.full_command, |file| write(file))?,
        None => write(&mut io::stdout().lock())?,
    }
    Ok(ExitCode::SUCCESS)
}

fn refuse_to_overwrite(input: &Input, output: &Path) -> Result<(), Mistake> {
    let Ok(output) = output.canonicalize() else { return Ok(()) };
    let is_store_file = matches!(output.extension().and_then(|end| end.to_str()), Some("parquet" | "arrows" | "json"));
    let mut inputs = input.paths.iter().filter_map(|path| path.canonicalize().ok());
    match inputs.any(|input| input == output || (is_store_file && output.starts_with(input))) {
        true => Err(Mistake(format!("{} is part of the profile: name another file with -o", output.display()))),
        false => Ok(()),
    }
}

/// Most formats have no place for these.
fn warn(profile: &Profile) {
    let status = (profile.quality.status != Status::Complete).then(|| profile.quality.to_string());
    let warnings = profile.diagnostics.iter().filter(|diagnostic| diagnostic.severity == Severity::Warning);
    for message in status.iter().chain(warnings.map(|warning| &warning.message)) {
        let _ = writeln!(io::stderr(), "ascribe: warning: {}", printable(message));
    }
}
