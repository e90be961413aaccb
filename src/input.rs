//! What the reading verbs share: PROFILE and QUERY.

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;

use anyhow::Context;
use ascribe_query::text::command_line;
use ascribe_query::{Detail, Loader, Profile, Query, QueryError, QueryText, Window};
use ascribe_web::Base;

use crate::chunk_levels::ChunkLevels;
use crate::disclosure::Disclosure;
use crate::parts::{Message, Part};

#[derive(clap::Args)]
pub struct ProfileArgs {
    /// A recorded directory, another profiler's file, or a folder of either [default: the newest one here]
    #[arg(value_name = "PROFILE", value_hint = clap::ValueHint::AnyPath)]
    paths: Vec<PathBuf>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Query")]
pub struct QueryArgs {
    /// What to add up: cpu, wall, alloc, live, lock, pause, samples, .. [default: the first source recorded]
    #[arg(long, value_name = "NAME")]
    metric: Option<String>,
    /// Group by these axes, each nested under the one before: code, line, thread, tid, role, process, rank, host,
    /// operator, data, kernel, state, class, stack, span, variable, field, storage, part, locality, level,
    /// region, activity, waste, operation, label:KEY [default: code]
    #[arg(long, value_name = "AXIS,..", value_delimiter = ',')]
    by: Vec<String>,
    /// Keep only stacks with a matching frame
    #[arg(long, value_name = "REGEX")]
    focus: Option<String>,
    /// Drop stacks with a matching frame
    #[arg(long, value_name = "REGEX")]
    ignore: Option<String>,
    /// Keep only threads with a matching name
    #[arg(long, value_name = "REGEX")]
    thread: Option<String>,
    /// Keep only events that match on an axis; may be repeated
    #[arg(long = "where", value_name = "AXIS=REGEX")]
    conditions: Vec<String>,
    /// Start at an offset (2m30s), before the end (-2m), at a time of day (17:44:48), or at a date and time
    #[arg(long, value_name = "T", allow_hyphen_values = true)]
    from: Option<String>,
    /// End at such a time. Without a zone, a time is local
    #[arg(long, value_name = "T", allow_hyphen_values = true)]
    to: Option<String>,
    /// Keep only what a thread did inside spans of this name
    #[arg(long, value_name = "NAME")]
    span: Option<String>,
    /// Keep only what happened inside spans that took longer than a duration (200ms) or a percentile (p99)
    #[arg(long, value_name = "T|pN")]
    slower_than: Option<String>,
    /// Include the wall time of threads that wait for work
    #[arg(long)]
    idle: bool,
    /// Hide native and kernel frames; their cost goes to the frame that called them
    #[arg(long)]
    java: bool,
}

impl QueryArgs {
    pub fn parse(self) -> Result<Query, QueryError> {
        let Self { metric, by, focus, ignore, thread, conditions, from, to, span, slower_than, idle, java } = self;
        Query::parse(QueryText {
            metric,
            by,
            focus,
            ignore,
            thread,
            conditions,
            from,
            to,
            span,
            slower_than,
            idle,
            java,
        })
    }
}

#[derive(clap::Args)]
pub struct BaseArgs {
    /// Compare with this earlier profile, or folder of runs; may be repeated
    #[arg(long, value_name = "PROFILE", value_hint = clap::ValueHint::AnyPath)]
    pub base: Vec<PathBuf>,
}

impl BaseArgs {
    pub fn load(self, after: &Input) -> anyhow::Result<Option<Base>> {
        if self.base.is_empty() {
            return Ok(None);
        }
        let load = |runs: Vec<Input>| runs.iter().map(|run| run.load(Detail::Events)).collect::<Result<_, _>>();
        let (before, after) =
            (Input::find(self.base)?.disclosing(after.disclosure), Some(after.runs()).filter(|runs| runs.len() > 1));
        Ok(Some(Base { title: before.name(), before: load(before.runs())?, after: load(after.unwrap_or_default())? }))
    }
}

impl ProfileArgs {
    pub fn find(self) -> anyhow::Result<Input> {
        Input::find(if self.paths.is_empty() { vec![ascribe_store::newest(Path::new("."))?] } else { self.paths })
    }
}

/// The profiles that were named, found and not yet read.
pub struct Input {
    pub paths: Vec<PathBuf>,
    parts: Vec<Part>,
    disclosure: Disclosure,
}

impl Input {
    pub fn find(paths: Vec<PathBuf>) -> anyhow::Result<Self> {
        let mut parts = Vec::new();
        for path in &paths {
            parts.extend(Part::find(path)?);
        }
        let are_siblings = |one: &Part, other: &Part| one.follows(other) || other.follows(one);
        for row in parts.chunk_by_mut(are_siblings) {
            row.sort_by_key(|part| ascribe_store::chunks::number_of(part.path()));
        }
        Ok(Self { paths, parts, disclosure: Disclosure::default() })
    }

    pub fn disclosing(self, disclosure: impl Into<Disclosure>) -> Self {
        Self { disclosure: disclosure.into(), ..self }
    }

    /// One for each recording, but that the chunks, ranks and executors of one run stay together.
    pub fn runs(&self) -> Vec<Self> {
        let mut runs: Vec<Self> = Vec::new();
        for part in self.parts.iter().cloned() {
            let path = part.run().to_owned();
            match runs.last_mut().filter(|run| run.paths[0] == path && path != part.path()) {
                Some(run) => run.parts.push(part),
                None => runs.push(Self { paths: vec![path], parts: vec![part], disclosure: self.disclosure }),
            }
        }
        runs
    }

    /// The time that offsets count from, as far as it is known before reading.
    fn origin(&self) -> i64 {
        let start = |part: &Part| if let Part::Recorded(_, started) = part { Some(*started) } else { None };
        self.parts.iter().filter_map(start).min().unwrap_or(0)
    }

    /// Keeps only as much as `query` needs.
    pub fn load_for(&self, query: &Query) -> anyhow::Result<Profile> {
        // Where an imported file starts is not known before it is read.
        let has_range = query.text.from.is_some() || query.text.to.is_some();
        if query.needs_events() || has_range && self.parts.iter().any(|part| matches!(part, Part::Imported(..))) {
            return self.load(Detail::Events);
        }
        let end = if query.needs_end() { self.end()? } else { self.origin() };
        let loader = Loader::new(self.origin(), Detail::Sums(query.window(Window { from: self.origin(), to: end })?));
        self.load_into(loader.ending_at(end).only_for(query, self.parts.len()))
    }

    /// The end of the last event. Of a row of chunks, only the last that has any is read.
    fn end(&self) -> anyhow::Result<i64> {
        let mut end = self.origin();
        for row in self.parts.chunk_by(|earlier, later| later.follows(earlier)) {
            for part in row.iter().rev() {
                let mut own_end = None;
                Self { paths: self.paths.clone(), parts: vec![part.clone()], ..*self }.read(|message| {
                    if let Message::Rows(batch) = message {
                        let ends =
                            batch.events.iter().map(|it| it.time.saturating_add(it.duration.unwrap_or(0).max(1)));
                        own_end = own_end.max(ends.max());
                    }
                    Ok(())
                })?;
                if let Some(own_end) = own_end {
                    end = end.max(own_end);
                    break;
                }
            }
        }
        Ok(end)
    }

    pub fn load(&self, detail: Detail) -> anyhow::Result<Profile> {
        self.load_into(Loader::new(self.origin(), detail))
    }

    fn load_into(&self, mut loader: Loader) -> anyhow::Result<Profile> {
        let context = || format!("cannot read {}", self.name());
        self.read(|message| {
            match message {
                Message::Begin(info, status) => loader.begin(*info, status),
                Message::Rows(batch) => loader.add(batch).with_context(context)?,
                Message::Describe(info) => loader.describe(*info),
            }
            Ok(())
        })?;
        loader.finish().with_context(context)
    }

    /// Another thread decodes the files, while this one takes their rows.
    pub fn read(&self, mut take: impl FnMut(Message) -> anyhow::Result<()>) -> anyhow::Result<()> {
        thread::scope(|scope| {
            let (sender, messages) = mpsc::sync_channel(32);
            // A fleet's recordings repeat most names and paths.
            let mut seen = (self.parts.len() > 1).then(ascribe_store::Seen::default);
            let reader = scope.spawn(move || {
                for row in self.parts.chunk_by(|earlier, later| later.follows(earlier)) {
                    let mut levels = ChunkLevels::default();
                    for part in row {
                        part.send(&mut |message| levels.pass_on(message, &sender), seen.as_mut())?;
                    }
                }
                Ok(())
            });
            for message in messages.into_iter().map(self.disclosure.filter()) {
                take(message)?;
            }
            reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// The recorded command, or else the files' names.
    pub fn title(&self, profile: &Profile) -> String {
        let command = profile.runs.first().map(|run| &run.command).filter(|command| !command.is_empty());
        command.map_or_else(|| self.name(), |command| command_line(command))
    }

    pub fn name(&self) -> String {
        self.paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ")
    }
}
