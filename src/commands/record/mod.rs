//! `ascribe record`

mod exact;
mod job;
mod progress;
mod values;

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, ExitStatus};
use std::time::Duration;

use ascribe_query::text::printable;
use ascribe_record::{Engine, Error, Options, Outcome, Rotation, SourceKind, Target};
use clap::{ArgGroup, ValueEnum, ValueHint};

use super::report;
use crate::cli::Mistake;
use job::Job;
use progress::Meter;
pub use values::parse_label;

const EXAMPLES: &str = "\
Examples:
  ascribe record -- java -jar app.jar            A command and its children
  ascribe record -p 4242 -d 30s                  A running process, for 30 seconds
  ascribe record -e wall,lock -- ./server        Elapsed time and lock waits
  ascribe record -e alloc --delay 1m -- ./job    Allocation, after a minute of warming up
  ascribe record -e calls -- java Main           Every call, counted in its context
  ascribe record --span Shop.checkout -p 4242    Each invocation of a method, timed beside the samples
  ascribe record -e data -- ./solver             The variables that it stalls on
  ascribe record -e accel -- ./train             OpenCL and CUDA, beside CPU samples
  ascribe record -e page-faults -- ./solver      Any perf event
  ascribe record --rotate 1m --keep 60 -p 4242   Continuously, keeping the last hour";

#[derive(Clone, Copy, ValueEnum)]
enum EngineName {
    /// Perf events, with exact stack copies by BPF
    Bpf,
    /// Perf events, with 32 KiB stack fragments
    Perf,
    /// The agent's timers and signal handler
    Signal,
}

/// Profile a command, or a process that is already running
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, group = ArgGroup::new("target").required(true))]
pub struct Args {
    /// What to record: cpu, wall, alloc, lock, calls, data, accel, or a perf event as EVENT[@PERIOD]
    #[arg(short = 'e', long = "event", value_name = "SOURCE,..", value_delimiter = ',', default_value = "cpu")]
    sources: Vec<SourceKind>,
    /// CPU time between samples [default: 1ms, and 10ms in an MPI rank or a Spark executor]
    #[arg(short, long, value_name = "TIME", value_parser = values::interval)]
    interval: Option<Duration>,
    /// The profile's directory, which must be new or empty [default: ascribe-DATE-TIME]
    #[arg(short, long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    output: Option<PathBuf>,
    /// Attach to this process and its children
    #[arg(short, long, group = "target", value_parser = clap::value_parser!(u32).range(1..=i64::from(i32::MAX)))]
    pid: Option<u32>,
    /// Label the profile, for `--by label:KEY` and `--where label:KEY=REGEX`; may be repeated
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = parse_label)]
    labels: Vec<(String, String)>,
    /// Stop recording after this long; the program runs on
    #[arg(short, long, value_name = "TIME", value_parser = values::positive_duration)]
    duration: Option<Duration>,
    /// Start recording after this long
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    delay: Option<Duration>,
    /// Start a new chunk inside the output directory this often
    #[arg(long, value_name = "TIME", value_parser = values::rotation)]
    rotate: Option<Duration>,
    /// Delete all but the newest N finished chunks
    #[arg(long, value_name = "N", requires = "rotate", value_parser = clap::value_parser!(u32).range(1..))]
    keep: Option<u32>,
    /// Mean bytes between allocation samples
    #[arg(long, value_name = "SIZE", default_value = "512k", value_parser = values::size)]
    alloc_interval: u64,
    /// Have an attached JVM compile its code again, with exact inlining data; it runs slower for a moment
    #[arg(long, requires = "pid", conflicts_with = "command")]
    recompile: bool,
    /// Keep the literals of Spark's queries, and the command's arguments, out of the profile
    #[arg(long)]
    redact: bool,
    /// How to capture samples [default: the first of these that is permitted]
    #[arg(long)]
    engine: Option<EngineName>,
    /// Print no progress and no closing report
    #[arg(short, long)]
    quiet: bool,
    /// For the accuracy benchmark: count how often a live read would have been wrong
    #[arg(long, hide = true)]
    audit_live_reads: bool,
    /// The command to run, with its arguments
    #[arg(group = "target", trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    exact: exact::Args,
}

fn unused_name() -> PathBuf {
    let stem = jiff::Timestamp::now().strftime("ascribe-%Y%m%d-%H%M%S").to_string();
    let numbered = (2..).map(|number| format!("{stem}-{number}"));
    [stem.clone()].into_iter().chain(numbered).map(PathBuf::from).find(|path| !path.exists()).unwrap_or_default()
}

impl Args {
    fn into_options(mut self, job: Option<Job>) -> Result<Options, Mistake> {
        let names: Vec<_> = self.sources.iter().map(SourceKind::to_string).collect();
        if let Some((_, name)) = names.iter().enumerate().find(|(index, name)| names[..*index].contains(name)) {
            return Err(Mistake(format!("-e names {name} twice: name each source once")));
        }
        let (calls, spans) = self.exact.into_options(self.sources.contains(&SourceKind::Calls), self.pid.is_some())?;
        // Stalls are a part of the CPU time, and a device's idle time is explained by it.
        let needs_cpu = [SourceKind::Data, SourceKind::Accel].iter().any(|source| self.sources.contains(source));
        if needs_cpu && !self.sources.contains(&SourceKind::Cpu) {
            self.sources.push(SourceKind::Cpu);
        }
        let rank = job.map(|job| job.rank);
        let output = self.output.or_else(|| job.and_then(|_| Job::default_folder())).unwrap_or_else(unused_name);
        let warning = job::launcher_warning(&self.command);
        let target = self.pid.map_or(Target::Launch(self.command), Target::Attach);
        let is_one_of_many = rank.is_some() || target.is_spark_executor();
        Ok(Options {
            target,
            sources: self.sources,
            interval: self.interval.unwrap_or(Duration::from_millis(if is_one_of_many { 10 } else { 1 })),
            alloc_interval: self.alloc_interval,
            calls,
            spans,
            output: rank.map_or(output.clone(), |rank| Job::directory(&output, rank)),
            labels: self.labels.into_iter().collect(),
            delay: self.delay.unwrap_or_default(),
            duration: self.duration,
            rotation: self.rotate.map(|every| Rotation { every, keep: self.keep.map(|keep| keep as usize) }),
            engine: self.engine.map(|name| match name {
                EngineName::Bpf => Engine::Bpf,
                EngineName::Perf => Engine::Perf,
                EngineName::Signal => Engine::Signal,
            }),
            recompile: self.recompile,
            redact: self.redact,
            rank: rank.map(i64::from),
            warning,
            audit_live_reads: self.audit_live_reads,
        })
    }
}

/// A closed standard error must not change the command's exit code.
fn say(message: &str) {
    let _ = message.lines().try_for_each(|line| writeln!(io::stderr(), "ascribe: {}", printable(line)));
}

fn print_summary(output: &Path) {
    match report::summary(output) {
        Ok(summary) => _ = io::stderr().write_all(summary.as_bytes()),
        Err(error) => say(&format!("{error:#}")),
    }
    say(&format!("saved; see more with `ascribe report {0}` or `ascribe view {0}`", output.display()));
}

fn print_job_summary(job: Job, folder: &Path, status: Option<ExitStatus>) {
    // The others may wait for a rank that has failed, until its launcher learns of that.
    let unfinished = if status.is_none_or(|status| status.success()) { job.await_others(folder) } else { 0 };
    if unfinished > 0 {
        say(&format!("{unfinished} of the ranks are still running, or write to another file system"));
    }
    print_summary(folder);
}

/// Ends as the command did.
fn pass_on(status: ExitStatus) -> ExitCode {
    status.signal().into_iter().for_each(ascribe_record::die_by);
    ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let job = Job::of_this_process();
    // The first rank speaks for its job.
    let quiet = args.quiet || job.is_some_and(|job| job.rank != 0);
    let options = args.into_options(job)?;
    options.warning.iter().for_each(|warning| say(&format!("warning: {}", warning.message)));
    let mut meter = Meter::new(&options, quiet);
    let result = ascribe_record::record(&options, |progress| meter.show(progress));
    meter.clear();
    let Outcome { status, failure } = match result {
        // As a shell would.
        Err(error @ (Error::NoCommand(_) | Error::NotExecutable { .. })) => {
            say(&error.to_string());
            return Ok(ExitCode::from(if matches!(error, Error::NoCommand(_)) { 127 } else { 126 }));
        }
        result => result?,
    };
    match &failure {
        Some(error) => say(&format!("the recording stopped early: {error}")),
        None if quiet => {}
        None => match job.zip(options.output.parent()) {
            Some((job, folder)) => print_job_summary(job, folder, status),
            None if options.sources.contains(&SourceKind::Calls) && exact::is_large(&options.output) => {
                say(&format!(
                    "saved a large tree; read it with `ascribe report {0}` or `ascribe view {0}`",
                    options.output.display()
                ));
            }
            None => print_summary(&options.output),
        },
    }
    Ok(status.map_or(if failure.is_some() { ExitCode::FAILURE } else { ExitCode::SUCCESS }, pass_on))
}
