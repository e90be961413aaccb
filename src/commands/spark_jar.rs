//! `ascribe spark-jar`

use std::fs::File;
use std::io::BufWriter;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use ascribe_dataflow::jar;
use clap::ValueHint;

const EXAMPLES: &str = "\
Example:
  ascribe spark-jar -o ascribe.jar
  spark-submit --jars ascribe.jar --conf spark.plugins=ascribe.SparkPlugin \\
      --conf spark.ascribe.output=hdfs:///profiles job.py
  hdfs dfs -get /profiles/APPLICATION && ascribe report APPLICATION

More settings:
  spark.ascribe.rotate     The length of a chunk [default: 30s]
  spark.ascribe.options    More options of `ascribe record`, such as \"-e cpu,alloc --redact\"";

/// Write a jar that records a Spark job's driver and executors on a cluster
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The jar
    #[arg(short, long, value_name = "FILE", default_value = "ascribe.jar", value_hint = ValueHint::FilePath)]
    output: PathBuf,
}

pub fn run(Args { output }: Args) -> anyhow::Result<ExitCode> {
    ensure!(
        jar::has_plugin(),
        "ascribe was built without a JDK, so it has no Spark plugin: install one, and build it again"
    );
    let program = File::open("/proc/self/exe").context("cannot read ascribe's own executable")?;
    crate::output::write(&output, false, |file| {
        jar::write(program, ascribe_record::AGENT_LIBRARY, BufWriter::new(file))
    })?;
    Ok(ExitCode::SUCCESS)
}
