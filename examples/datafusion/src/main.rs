//! Runs SQL on DataFusion with a tag for each plan node: `ascribe-datafusion TABLES QUERY.sql..`
//!
//! TABLES is a directory of Parquet files, each of which becomes a table of its name.

mod tagged;
mod tasks;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

use ascribe_tags::Tag;
use datafusion::physical_plan::collect;
use datafusion::prelude::{ParquetReadOptions, SessionContext};

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// Returns the number of rows in its result.
async fn run(session: &SessionContext, file: &Path) -> Result<usize, Box<dyn Error>> {
    let query = Tag::ROOT.define("query", &stem(file));
    let sql = fs::read_to_string(file)?;
    let planning = async { session.sql(&sql).await?.create_physical_plan().await };
    let plan = tasks::each_poll(query.define("phase", "planning"), planning).await?;
    let batches = collect(tagged::tag_plan(plan, query)?, session.task_ctx()).await?;
    Ok(batches.iter().map(|batch| batch.num_rows()).sum())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<PathBuf> = env::args_os().skip(1).map(PathBuf::from).collect();
    let (tables, queries) = arguments.split_first().ok_or("usage: ascribe-datafusion TABLES QUERY.sql..")?;
    tasks::inherit_tags()?;
    let session = SessionContext::new();
    for table in fs::read_dir(tables)? {
        let path = table?.path();
        if path.extension().is_some_and(|extension| extension == "parquet") {
            session.register_parquet(stem(&path), path.to_string_lossy(), ParquetReadOptions::default()).await?;
        }
    }
    for file in queries {
        println!("{}: {} rows", stem(file), run(&session, file).await?);
    }
    Ok(())
}
