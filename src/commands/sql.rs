//! `ascribe sql`

use std::io::{self, Write};
use std::process::ExitCode;

use ascribe_store::ColumnType;

use crate::cli::Mistake;

const VIEWS: &str = include_str!("../../fleet/views.sql");
const REDUCE_JOB: &str = include_str!("../../fleet/reduce.py");

const EXAMPLES: &str = "\
Examples:
  ascribe sql profiles/ > views.sql && duckdb -init views.sql
  ascribe sql s3a://bucket/profiles --engine spark > views.sql && spark-sql -i views.sql
  ascribe sql --reduce-job > reduce.py && spark-submit reduce.py profiles/ reduced/";

/// Print views.sql, with which DuckDB or Spark query a folder of profiles in place
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The folder, as the engine will see it
    #[arg(default_value = ".", value_hint = clap::ValueHint::DirPath)]
    folder: String,
    #[arg(long, default_value = "duckdb")]
    engine: Engine,
    /// Print the Spark job that reduces a folder of profiles to one
    #[arg(long, conflicts_with_all = ["folder", "engine"])]
    reduce_job: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Engine {
    Duckdb,
    Spark,
}

impl Engine {
    /// The view of all of one table's files, with the directory of each row.
    fn stored(self, table: &str, columns: &[(String, ColumnType)]) -> String {
        let create = "CREATE OR REPLACE TEMPORARY VIEW";
        let column = |(name, kind): &(String, ColumnType)| match kind {
            ColumnType::Integer => format!("`{name}` BIGINT"),
            ColumnType::Text => format!("`{name}` STRING"),
            ColumnType::Map => format!("`{name}` MAP<STRING, STRING>"),
        };
        match self {
            Self::Duckdb => format!(
                "{create} stored_{table} AS SELECT * EXCLUDE (filename), parse_dirpath(filename) AS recording\n\
                 FROM read_parquet('{{folder}}/**/{table}.parquet', filename = true, hive_partitioning = false);\n\n"
            ),
            Self::Spark => format!(
                "{create} files_{table} ({})\n\
                 USING parquet OPTIONS (path '{{folder}}', recursiveFileLookup 'true', pathGlobFilter '{table}.parquet');\n\
                 {create} stored_{table} AS\n\
                 SELECT *, regexp_replace(input_file_name(), '/[^/]*$', '') AS recording FROM files_{table};\n\n",
                columns.iter().map(column).collect::<Vec<_>>().join(", ")
            ),
        }
    }

    fn views(self, folder: &str) -> String {
        let (own, folder) = match self {
            Self::Duckdb => ("duckdb", folder.replace('\'', "''")),
            Self::Spark => ("spark", folder.replace('\\', r"\\").replace('\'', r"\'")),
        };
        let stored: String = ascribe_store::schema().map(|(table, columns)| self.stored(table, &columns)).collect();
        let sections = VIEWS.split("-- engine: ").skip(1).filter_map(|section| section.split_once('\n'));
        let sections = sections.filter(|&(engine, _)| engine == own || engine == "any").map(|(_, text)| text);
        (stored + &sections.collect::<String>()).replace("{folder}", &folder)
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.folder.contains(';') {
        return Err(
            Mistake("a semicolon in the folder's name would end a statement: rename it, or link to it".into()).into()
        );
    }
    // An engine's working directory is seldom this one.
    let folder = std::fs::canonicalize(&args.folder).map_or(args.folder, |path| path.display().to_string());
    let text = if args.reduce_job { REDUCE_JOB.into() } else { args.engine.views(folder.trim_end_matches('/')) };
    io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
