//! `ascribe merge`

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use ascribe_model::{Attributes, Batch, Diagnostic, Id, RunInfo, Status, Unit};
use ascribe_query::{Axis, LoadError};
use ascribe_store::DirectWriter;

use super::record::parse_label;
use crate::disclosure::ShareArgs;
use crate::input::ProfileArgs;
use crate::parts::Message;

const EXAMPLES: &str = "\
Examples:
  ascribe merge hosts/ -o fleet                     One directory, with each host's labels kept
  ascribe merge app.jfr -o app --label build=1.4    Another tool's file as a profile, for SQL or to keep";

/// Write several profiles, or other tools' files, as one profile
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    profiles: ProfileArgs,
    #[command(flatten)]
    secrets: ShareArgs,
    /// The new profile's directory, which must be new or empty
    #[arg(short, long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    output: PathBuf,
    /// Label what has no label of this key; may be repeated
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = parse_label)]
    labels: Vec<(String, String)>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let input = args.profiles.find()?.disclosing(&args.secrets);
    if args.secrets.full_command {
        ascribe_record::keep_new_files_private();
    }
    let mut writer = DirectWriter::create(&args.output)?;
    let (mut runs, mut labeller, mut units) = (Vec::new(), Labeller::default(), BTreeMap::<String, Unit>::new());
    input.read(|message| {
        let batch = match message {
            Message::Begin(info, status) => {
                labeller = Labeller { labels: info.labels.clone(), ..Labeller::default() };
                runs.push(*info);
                let warning = Diagnostic::warning("unfinished", "A recording was not finished when it was merged.");
                Batch {
                    diagnostics: (status != Status::Complete).then_some(warning).into_iter().collect(),
                    ..Batch::default()
                }
            }
            Message::Describe(info) => {
                runs.pop();
                runs.push(*info);
                return Ok(());
            }
            Message::Rows(batch) => labeller.label(batch)?,
        };
        match batch
            .metrics
            .iter()
            .find(|metric| *units.entry(metric.name.clone()).or_insert(metric.unit) != metric.unit)
        {
            Some(metric) => Err(LoadError::MixedUnits(metric.name.clone()).into()),
            None => Ok(writer.append(&batch)?),
        }
    })?;
    writer.finish(RunInfo { full_command: args.secrets.full_command, ..combined(&runs, args.labels) })?;
    let output = args.output.canonicalize()?;
    if input.paths.iter().any(|path| path.canonicalize().is_ok_and(|folder| output.starts_with(folder))) {
        let advice = "lies in the folder that it was merged from, which now holds everything twice: move it out";
        let _ = writeln!(io::stderr(), "ascribe: warning: {} {advice}", args.output.display());
    }
    Ok(ExitCode::SUCCESS)
}

/// Moves one recording's labels into the attributes of its events, where they stay apart from the other recordings'.
#[derive(Default)]
struct Labeller {
    labels: BTreeMap<String, String>,
    labelled: HashMap<Option<Id>, Id>,
}

impl Labeller {
    fn label(&mut self, mut batch: Batch) -> Result<Batch, LoadError> {
        if self.labels.is_empty() {
            return Ok(batch);
        }
        let labels: Vec<_> =
            self.labels.iter().map(|(key, value)| (Axis::Label(key.clone()).to_string(), value)).collect();
        let bare = self.labelled.is_empty().then(|| (None, BTreeMap::new()));
        let sets = std::mem::take(&mut batch.attributes).into_iter().map(|set| (Some(set.id), set.values));
        for (id, own) in bare.into_iter().chain(sets) {
            let pairs = labels.iter().map(|(key, value)| (key, *value)).chain(&own);
            let set = Attributes::new(pairs.map(|(key, value)| (key.as_str(), value.as_str())));
            self.labelled.insert(id, set.id);
            batch.attributes.push(set);
        }
        for event in &mut batch.events {
            let labelled =
                self.labelled.get(&event.attributes).ok_or(LoadError::Dangling("an event has attributes"))?;
            event.attributes = Some(*labelled);
        }
        Ok(batch)
    }
}

fn combined(runs: &[RunInfo], labels: Vec<(String, String)>) -> RunInfo {
    let engines: BTreeSet<_> = runs.iter().map(|run| run.engine.as_str()).filter(|engine| !engine.is_empty()).collect();
    let first = runs.first().cloned().unwrap_or_default();
    let mut shared = first.labels;
    shared.retain(|key, value| runs.iter().all(|run| run.labels.get(key) == Some(value)));
    RunInfo {
        host: if runs.iter().all(|run| run.host == first.host) { first.host } else { String::new() },
        started: runs.iter().map(|run| run.started).filter(|&started| started > 0).min().unwrap_or(0),
        interval: runs.iter().map(|run| run.interval).max().unwrap_or(0),
        engine: Vec::from_iter(engines).join(" and "),
        labels: labels.into_iter().chain(shared).collect(),
        ..first
    }
}
