//! The MPI job that this recorder may be one rank of.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ascribe_model::{Diagnostic, IdHasher, Status};
use ascribe_store::Recording;

/// Where launchers say which rank a process is, and how many there are.
const RANK_VARIABLES: [(&str, &str); 7] = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("PMIX_RANK", "SLURM_STEP_NUM_TASKS"),
    ("PALS_RANKID", "PALS_WORLD_SIZE"),
    ("FLUX_TASK_RANK", "FLUX_JOB_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
];
/// What all ranks of a job have alike, and no other job.
const JOB_VARIABLES: [&str; 8] = [
    "PMIX_NAMESPACE",
    "PMIX_SERVER_TMPDIR",
    "OMPI_MCA_orte_precondition_transports",
    "PMI_JOBID",
    "PALS_APID",
    "FLUX_JOB_ID",
    "SLURM_JOB_ID",
    "SLURM_STEP_ID",
];
/// These hand the job to daemons, which start every rank.
const REMOTE_LAUNCHERS: [&str; 5] = ["srun", "aprun", "jsrun", "sbatch", "flux"];
const LOCAL_LAUNCHERS: [&str; 4] = ["mpirun", "mpiexec", "orterun", "prterun"];
/// The first rank gives up on the others when none has finished for this long. Its launcher may be waiting for it.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct Job {
    pub rank: u32,
    size: Option<u32>,
}

fn number(variable: &str) -> Option<u32> {
    env::var(variable).ok()?.parse().ok()
}

impl Job {
    pub fn of_this_process() -> Option<Self> {
        RANK_VARIABLES.iter().find_map(|&(rank, size)| {
            let job = Self { rank: number(rank)?, size: number(size) };
            // A batch script has a rank too, and so has an interactive shell of one task.
            (rank != "SLURM_PROCID" || job.size > Some(1)).then_some(job)
        })
    }

    /// A folder's name that every rank arrives at by itself.
    pub fn default_folder() -> Option<PathBuf> {
        let values: Vec<_> = JOB_VARIABLES.iter().filter_map(|name| env::var(name).ok()).collect();
        let id = values.iter().fold(IdHasher::new("job"), |hasher, value| hasher.text(value)).finish();
        (!values.is_empty()).then(|| format!("ascribe-job-{:08x}", id.0 as u32).into())
    }

    pub fn directory(folder: &Path, rank: u32) -> PathBuf {
        folder.join(format!("rank-{rank}"))
    }

    /// Waits for the other ranks' profiles, and returns how many are not complete.
    pub fn await_others(self, folder: &Path) -> u32 {
        let is_sealed =
            |dir: &PathBuf| Recording::open(dir).ok().flatten().is_none_or(|it| it.status != Status::Recording);
        let is_done =
            |rank| ascribe_store::find(&Self::directory(folder, rank)).is_ok_and(|dirs| dirs.iter().all(is_sealed));
        let (mut waiting, mut since): (Vec<u32>, _) = ((1..self.size.unwrap_or(1)).collect(), Instant::now());
        while !waiting.is_empty() && since.elapsed() < PATIENCE {
            if waiting.extract_if(.., |rank| is_done(*rank)).count() > 0 {
                since = Instant::now();
            } else {
                std::thread::sleep(Duration::from_millis(50));
            }
        }
        waiting.len() as u32
    }
}

/// What to tell someone who records a job's launcher.
pub fn launcher_warning(command: &[OsString]) -> Option<Diagnostic> {
    let name = Path::new(command.first()?).file_name()?.to_str()?;
    let is_one_of = |launchers: &[&str]| launchers.contains(&name.split('.').next().unwrap_or(name));
    let seen = if is_one_of(&REMOTE_LAUNCHERS) {
        "only the launcher, and none of its ranks"
    } else {
        is_one_of(&LOCAL_LAUNCHERS).then_some("the ranks on this host only, and not their numbers")?
    };
    let message = format!("this recording sees {seen}; put ascribe behind it: {name} ascribe record -o DIR -- PROGRAM");
    Some(Diagnostic::warning("launcher", message))
}
