//! `ascribe view`

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::{env, thread};

use anyhow::Context;
use ascribe_query::Detail;
use ascribe_web::{Server, Sources, Viewer};

use crate::disclosure::ShowArgs;
use crate::input::{BaseArgs, ProfileArgs};

const EXAMPLES: &str = "\
Examples:
  ascribe view                         The newest profile in this directory
  ascribe view --source ~/src/app      With the cost of each line of source
  ascribe view app.jfr                 Another profiler's file
  ascribe view new --base old          What changed
  ascribe view --port 8080 --no-open   On a server, behind `ssh -L 8080:localhost:8080`";

/// Show a profile in a browser
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    profiles: ProfileArgs,
    #[command(flatten)]
    secrets: ShowArgs,
    #[command(flatten)]
    base: BaseArgs,
    /// A directory, source jar or zip file to find source in; may be repeated [default: this directory]
    #[arg(long = "source", value_name = "DIR")]
    sources: Vec<PathBuf>,
    /// The port on 127.0.0.1 [default: any free one]
    #[arg(long)]
    port: Option<u16>,
    /// Print the address, and open no browser
    #[arg(long)]
    no_open: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let sources =
        if args.sources.is_empty() { Sources::default().with_current_dir() } else { Sources::new(&args.sources)? };
    let (input, port) = (args.profiles.find()?.disclosing(args.secrets), args.port.unwrap_or(0));
    let server = Server::bind(port).with_context(|| format!("cannot listen on port {port} (choose another --port)"))?;
    crate::allocator::enable_huge_pages();
    let (profile, base) = (input.load(Detail::Events)?, args.base.load(&input)?);
    let (title, sources, url) = (input.title(&profile), sources.with_jdk(&profile), server.url()?);
    writeln!(io::stdout(), "{url}")?;
    let _ = writeln!(io::stderr(), "ascribe: the viewer runs at this address until Ctrl-C");
    if !args.no_open {
        open_browser(url);
    }
    server.serve(Viewer::new(profile, title, sources, base))?;
    Ok(ExitCode::SUCCESS)
}

/// Without a display, xdg-open would start a text browser in this terminal. Failing is fine: the address is printed.
fn open_browser(url: String) {
    let setting = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let desktop = || setting("DISPLAY").or(setting("WAYLAND_DISPLAY")).map(|_| "xdg-open".to_owned());
    let Some(browser) = setting("BROWSER").or_else(desktop) else { return };
    thread::spawn(move || {
        Command::new(browser).arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status()
    });
}
