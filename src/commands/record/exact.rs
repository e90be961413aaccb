//! The flags of `-e calls` and `--span`.

use std::fs;
use std::path::Path;

use ascribe_record::{Builder, CallOptions, Filter};
use clap::ValueEnum;

use super::values;
use crate::cli::Mistake;

const DEFAULT_BUDGET: u64 = 128 << 20;
/// They travel in the program's environment.
const MOST_PATTERN_BYTES: usize = 32 << 10;
/// A JVM takes 1,024 bytes of options for an agent that is attached.
const MOST_ATTACHED_BYTES: usize = 768;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum BuilderName {
    /// Each thread updates a tree of its own
    Tree,
    /// Java threads write packets, and the recorder's threads merge them
    Packets,
}

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Calls and spans")]
pub struct Args {
    /// Time each invocation of these Java methods; the package may be left out, and * stands for any text
    #[arg(long = "span", value_name = "CLASS.METHOD,..", value_delimiter = ',', value_parser = method)]
    spans: Vec<String>,
    /// With -e calls: count only in these packages, classes, methods or functions; * stands for any text
    #[arg(long, value_name = "NAME,..", value_delimiter = ',', value_parser = pattern)]
    include: Vec<String>,
    /// With -e calls: do not count in these
    #[arg(long, value_name = "NAME,..", value_delimiter = ',', value_parser = pattern)]
    exclude: Vec<String>,
    /// With -e calls: how the tree is built [default: tree]
    #[arg(long)]
    builder: Option<BuilderName>,
    /// With -e calls: tell a Java method's calls apart by their lines; it uses packets
    #[arg(long)]
    call_sites: bool,
    /// With -e calls: the most memory for each process's trees [default: 128m]
    #[arg(long, value_name = "SIZE", value_parser = values::budget)]
    memory_budget: Option<u64>,
}

/// Whether a closing report would take more memory than the trees were allowed by default.
pub fn is_large(profile: &Path) -> bool {
    const ABOUT_A_MILLION_CONTEXTS: u64 = 20 << 20;

    let sizes = fs::read_dir(profile).into_iter().flatten().filter_map(|file| Some(file.ok()?.metadata().ok()?.len()));
    sizes.sum::<u64>() > ABOUT_A_MILLION_CONTEXTS
}

fn pattern(text: &str) -> Result<String, String> {
    let is_foreign = |character: char| character.is_control() || "\\^|?[".contains(character);
    if text.is_empty() || text.contains(is_foreign) {
        return Err("write a name such as com.acme or com.acme.Shop.buy, in which only * is special".into());
    }
    Ok(text.replace('/', "."))
}

fn method(text: &str) -> Result<String, String> {
    let name = pattern(text)?.replace("::", ".").replace('#', ".");
    let is_plain = |character: char| !character.is_whitespace() && !"():".contains(character);
    match name.rsplit_once('.') {
        Some((class, method)) if !class.is_empty() && !method.is_empty() && name.chars().all(is_plain) => Ok(name),
        _ => Err("write a class and a method without parameters, such as com.acme.Shop.buy".into()),
    }
}

impl Args {
    /// The options of `-e calls`, and the methods to time.
    pub fn into_options(self, counts_calls: bool, attaches: bool) -> Result<(CallOptions, Vec<String>), Mistake> {
        let filter = Filter { include: self.include, exclude: self.exclude };
        let is_tuned = !filter.is_empty() || self.builder.is_some() || self.call_sites || self.memory_budget.is_some();
        // As they are when escaped, at most.
        let size = |text: &String| {
            1 + text.bytes().map(|byte| if byte == b'.' || byte.is_ascii_alphanumeric() { 1 } else { 3 }).sum::<usize>()
        };
        let bytes: usize = [&self.spans, &filter.include, &filter.exclude].into_iter().flatten().map(size).sum();
        let limit = if attaches { MOST_ATTACHED_BYTES } else { MOST_PATTERN_BYTES };
        let builder = match (self.builder, self.call_sites) {
            _ if counts_calls && attaches => {
                Err("-e calls cannot attach, since counting starts with the program: give its command instead of -p or --cgroup"
                    .into())
            }
            _ if is_tuned && !counts_calls => {
                Err("--include, --exclude, --builder, --call-sites and --memory-budget need -e calls".into())
            }
            _ if bytes > limit => Err(format!("the names take more than {limit} bytes: shorten them with *")),
            (Some(BuilderName::Tree), true) => Err("--call-sites uses packets: leave out --builder tree".into()),
            (_, true) => Ok(Builder::Sites),
            (Some(BuilderName::Packets), false) => Ok(Builder::Packets),
            (_, false) => Ok(Builder::Tree),
        };
        let budget = self.memory_budget.unwrap_or(DEFAULT_BUDGET);
        Ok((CallOptions { builder: builder.map_err(Mistake)?, budget, filter }, self.spans))
    }
}
