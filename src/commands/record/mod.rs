//! `ascribe record`

mod exact;
mod job;
mod names;
mod progress;
mod values;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, ExitStatus};
use std::time::Duration;

use ascribe_query::text::printable;
use ascribe_record::{Engine, Error, Keep, Options, Outcome, Progress, Rotation, SourceKind, Target};
use clap::{ArgGroup, ValueEnum, ValueHint};

use super::report;
use crate::cli::Mistake;
use crate::push::{Destination, Pusher};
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
  ascribe record --rotate 1m --keep 60 -p 4242   Continuously, keeping the last hour
  ascribe record -e alloc,nativemem -p shop.jar  What leaks, on the heap and off it
  ascribe record --cgroup /system.slice/shop.service --rotate 1m --keep 1GB --push http://collector:4318";

const SUMMARIZED_CHUNKS: usize = 20;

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
    /// What to record: cpu, wall, alloc, lock, nativemem, calls, data, accel, or a perf event as EVENT[@PERIOD]
    #[arg(short = 'e', long = "event", value_name = "SOURCE,..", value_delimiter = ',', default_value = "cpu")]
    sources: Vec<SourceKind>,
    /// CPU time between samples [default: 1ms, and 10ms in an MPI rank or a Spark executor]
    #[arg(short, long, value_name = "TIME", value_parser = values::interval)]
    interval: Option<Duration>,
    /// The profile's directory, which must be new or empty unless a rotation carries on in it [default: ascribe-DATE-TIME]
    #[arg(short, long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    output: Option<PathBuf>,
    /// Attach to a process and its children, by its id, or by its main class, jar, script or program
    #[arg(short, long, group = "target", value_name = "PID|NAME")]
    pid: Option<String>,
    /// Record a container's or a systemd unit's cgroup, with the processes that start in it later
    #[arg(long, group = "target", value_name = "PATH", value_hint = ValueHint::DirPath)]
    cgroup: Option<PathBuf>,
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
    /// Delete the oldest chunks beyond a number (60), a size (500MB) or an age (24h); may be repeated
    #[arg(long, value_name = "N|SIZE|AGE", requires = "rotate", value_parser = values::keep)]
    keep: Vec<Keep>,
    /// Send each finished chunk to an OTLP/HTTP receiver [default: OTEL_EXPORTER_OTLP_ENDPOINT]
    #[arg(long, value_name = "URL", num_args = 0..=1, value_hint = ValueHint::Url)]
    push: Option<Option<String>>,
    /// Mean bytes between allocation samples
    #[arg(long, value_name = "SIZE", default_value = "512k", value_parser = values::size)]
    alloc_interval: u64,
    /// Have an attached JVM compile its code again, with exact inlining data; it runs slower for a moment
    #[arg(long, requires = "pid", conflicts_with_all = ["command", "cgroup"])]
    recompile: bool,
    /// Keep the literals of Spark's queries out of the profile
    #[arg(long)]
    redact: bool,
    /// Keep all of the command's arguments, in a profile that only you can read [default: its main class, jar or script]
    #[arg(long, conflicts_with = "redact")]
    full_command: bool,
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
    fn into_options(mut self, job: Option<Job>) -> anyhow::Result<Options> {
        let names: Vec<_> = self.sources.iter().map(SourceKind::to_string).collect();
        if let Some((_, name)) = names.iter().enumerate().find(|(index, name)| names[..*index].contains(name)) {
            return Err(Mistake(format!("-e names {name} twice: name each source once")).into());
        }
        let (calls, spans) =
            self.exact.into_options(self.sources.contains(&SourceKind::Calls), self.command.is_empty())?;
        // Stalls are a part of the CPU time, and a device's idle time is explained by it.
        let needs_cpu = [SourceKind::Data, SourceKind::Accel].iter().any(|source| self.sources.contains(source));
        if needs_cpu && !self.sources.contains(&SourceKind::Cpu) {
            self.sources.push(SourceKind::Cpu);
        }
        let rank = job.map(|job| job.rank);
        let output = self.output.or_else(|| job.and_then(|_| Job::default_folder())).unwrap_or_else(unused_name);
        let warning = job::launcher_warning(&self.command);
        let mut labels = BTreeMap::new();
        let target = match (self.pid, self.cgroup) {
            (Some(process), _) => Target::Attach(names::find(&process)?),
            (_, Some(path)) => {
                let directory = ascribe_record::find_cgroup(&path)?;
                labels = ascribe_record::labels_of_cgroup(&directory.to_string_lossy());
                Target::Cgroup(directory)
            }
            _ => Target::Launch(self.command),
        };
        labels.extend(self.labels);
        let is_one_of_many = rank.is_some() || target.is_spark_executor();
        Ok(Options {
            target,
            sources: self.sources,
            interval: self.interval.unwrap_or(Duration::from_millis(if is_one_of_many { 10 } else { 1 })),
            alloc_interval: self.alloc_interval,
            calls,
            spans,
            output: rank.map_or(output.clone(), |rank| Job::directory(&output, rank)),
            labels,
            delay: self.delay.unwrap_or_default(),
            duration: self.duration,
            rotation: self.rotate.map(|every| Rotation { every, keep: self.keep }),
            engine: self.engine.map(|name| match name {
                EngineName::Bpf => Engine::Bpf,
                EngineName::Perf => Engine::Perf,
                EngineName::Signal => Engine::Signal,
            }),
            recompile: self.recompile,
            redact: self.redact,
            full_command: self.full_command,
            rank: rank.map(i64::from),
            warning,
            later_warnings: Default::default(),
            audit_live_reads: self.audit_live_reads,
        })
    }
}

/// A closed standard error must not change the command's exit code.
fn say(message: &str) {
    for line in message.lines() {
        let _ = writeln!(io::stderr(), "ascribe: {}", printable(line));
    }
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
    if let Some(signal) = status.signal() {
        ascribe_record::die_by(signal);
    }
    ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let job = Job::of_this_process();
    // The first rank speaks for its job.
    let quiet = args.quiet || job.is_some_and(|job| job.rank != 0);
    let mut destination = args.push.as_ref().map(|url| Destination::new(url.as_deref())).transpose()?;
    let options = args.into_options(job)?;
    if let Some(warning) = &options.warning {
        say(&format!("warning: {}", warning.message));
    }
    let mut meter = Meter::new(&options, quiet);
    let mut pusher = None;
    // The recorder must fork, and take over the signals, before there is another thread.
    let result = ascribe_record::record(&options, |progress| {
        if let Some(destination) = destination.take_if(|_| matches!(progress, Progress::Recording { .. })) {
            pusher = Some(Pusher::start(destination, &options));
        }
        meter.show(progress);
    });
    meter.clear();
    if result.is_ok()
        && let Some(pusher) = pusher.or_else(|| Some(Pusher::start(destination?, &options)))
    {
        for warning in pusher.finish() {
            say(&format!("warning: {warning}"));
        }
    }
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
            // A service's folder may hold days.
            None if options.rotation.is_some()
                && ascribe_store::chunks::numbers_in(&options.output).len() > SUMMARIZED_CHUNKS =>
            {
                say(&format!("saved; see its end with `ascribe report {} --from -5m`", options.output.display()));
            }
            None => print_summary(&options.output),
        },
    }
    Ok(status.map_or(if failure.is_some() { ExitCode::FAILURE } else { ExitCode::SUCCESS }, pass_on))
}
