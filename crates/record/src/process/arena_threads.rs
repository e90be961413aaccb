//! Finds the threads and the code that an arena of `-e calls` names, which no sample may ever show.

use ascribe_calls::{Callee, Names};
use ascribe_linux::Pid;
use ascribe_model::{Role, Track};

use super::agent::CountingThread;
use super::state::Process;
use super::table::ProcessTable;

const SHARED_TRACK: &str = "[later threads]";

/// All of a process's shared trees have one track, which is no thread's.
fn shared_track(process: &Process) -> Track {
    let main = Track::clone(process.track());
    let id = Track::id_of(&main.host, SHARED_TRACK, main.pid, 0, process.key().started_at as i64);
    Track { id, tid: 0, name: SHARED_TRACK.into(), role: Role::Application, ..main }
}

fn counting_thread(table: &mut ProcessTable, pid: Pid, inner_tid: Pid, name: String) -> CountingThread {
    let now = table.now;
    let process = table.process(pid, now);
    let (tid, track) = match inner_tid {
        0 => (pid, Track::clone(process.track())),
        Names::SHARED_TID => (0, shared_track(process)),
        _ => {
            let tid = process.thread_ids.outer(inner_tid);
            (tid, Track::clone(&table.thread(pid, tid, now).track))
        }
    };
    CountingThread { tid, name, track }
}

/// Threads are renamed after their first call.
fn refresh_tracks(Process { agent, threads, runtimes, .. }: &mut Process) {
    for counting in agent.iter_mut().flat_map(|agent| &mut agent.counting_threads) {
        let Some(thread) = threads.get_mut(&counting.tid).filter(|it| it.track.id == counting.track.id) else {
            continue;
        };
        if !counting.name.is_empty() && thread.may_have_longer_name() {
            thread.set_whole_name(&counting.name, &|name| runtimes.role_of_thread(name));
        }
        if thread.track.revision > counting.track.revision {
            counting.track = Track::clone(&thread.track);
        }
    }
}

/// An entry that is incomplete holds up later ones, unless this `is_last`.
pub fn update(table: &mut ProcessTable, pid: Pid, is_last: bool) {
    let Some(agent) = table.get(pid).and_then(|process| process.agent.as_ref()) else { return };
    let Some(arena) = agent.channel.arena().cloned() else { return };
    let (names, known_threads, known_functions) = (arena.names(), agent.counting_threads.len(), agent.mapped_functions);

    let mut new_threads = Vec::new();
    for number in known_threads as u32..=names.last_thread() {
        let entry = if number == 0 { None } else { names.thread(number) };
        if entry.is_none() && number > 0 && !is_last {
            break;
        }
        let (tid, name) = entry.unwrap_or_default();
        new_threads.push(counting_thread(table, pid, tid, name));
    }

    let process = table.process(pid, table.now);
    let functions = names.last_method();
    // Perf's records of the new functions' code may still be on their way.
    if (known_functions + 1..=functions).any(|number| !matches!(names.callee(number), Some(Callee::Method { .. }))) {
        process.replace_mappings();
    }
    if let Some(agent) = &mut process.agent {
        agent.counting_threads.append(&mut new_threads);
        agent.mapped_functions = functions;
    }
    refresh_tracks(process);
}
