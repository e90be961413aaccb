//! Finds the process that `-p` names.

use anyhow::bail;
use ascribe_linux::{Pid, proc};
use ascribe_model::command::shortened;
use ascribe_query::text::command_line;

use crate::cli::Mistake;

struct Candidate {
    pid: Pid,
    /// The program and what names its code. The other arguments may be secret.
    words: Vec<String>,
}

impl Candidate {
    fn is_jvm(&self) -> bool {
        self.words.first().is_some_and(|program| file_name(program) == "java")
    }

    /// With how well, the best being zero: the whole name, its last part or its stem, or any part of a JVM's.
    fn matches(&self, wanted: &str) -> Option<u8> {
        let (code, program) = (self.words.last()?.to_lowercase(), self.words.first()?.to_lowercase());
        let name = file_name(&code);
        let is_file = [".jar", ".war", ".java", ".py", ".js", ".sh"].iter().any(|suffix| name.ends_with(suffix));
        let short = name.rsplit_once('.').map_or(name, |(stem, last)| if is_file { stem } else { last });
        let whole_names = [&code, name, short];
        match () {
            _ if whole_names.contains(&wanted) => Some(if self.is_jvm() { 0 } else { 1 }),
            _ if self.is_jvm() && name.contains(wanted) => Some(2),
            _ => (file_name(&program) == wanted).then_some(3),
        }
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn list<'a>(candidates: impl Iterator<Item = &'a Candidate>) -> String {
    candidates.map(|it| format!("\n  {:>7}  {}", it.pid, command_line(&it.words))).collect()
}

pub fn find(process: &str) -> anyhow::Result<Pid> {
    let wanted = process.trim().to_lowercase();
    if wanted.bytes().all(|byte| byte.is_ascii_digit()) {
        let pid = wanted.parse::<i32>().ok().filter(|&pid| pid > 0).map(|pid| pid as Pid);
        return Ok(
            pid.ok_or_else(|| Mistake(format!("{process:?} is no process id: give one that `ps` lists, or a name")))?
        );
    }
    let others = proc::processes().into_iter().filter(|&pid| pid != std::process::id());
    let candidates: Vec<_> = others.map(|pid| Candidate { pid, words: shortened(&proc::command_line(pid)) }).collect();
    let best = candidates.iter().filter_map(|candidate| candidate.matches(&wanted)).min();
    let found: Vec<_> = candidates.iter().filter(|it| best.is_some() && it.matches(&wanted) == best).collect();
    match found[..] {
        [only] => Ok(only.pid),
        [] => match list(candidates.iter().filter(|candidate| candidate.is_jvm())) {
            jvms if jvms.is_empty() => bail!("no process is named {process:?}, and no JVM runs: give a pid from `ps`"),
            jvms => bail!("no process is named {process:?}; these JVMs run:{jvms}"),
        },
        _ => bail!("several processes are named {process:?}; give one's id to -p:{}", list(found.into_iter())),
    }
}
