//! The columns of the tables that describe a dataflow engine's queries.

use ascribe_model::{Listing, Operator, QueryRun, Region, StageRun, StageWork};

use crate::columns::{Builder, Columns};
use crate::tables::Row;

impl Row for QueryRun {
    fn encode(rows: Builder<Self>) -> Builder<Self> {
        rows.text("name", |row| &row.name)
            .int("driver", |row| row.driver)
            .int("started", |row| row.started)
            .int("ended", |row| row.ended)
    }

    fn decode(table: &Columns) -> Result<Vec<Self>, String> {
        let (name, started, ended) = (table.text("name")?, table.int("started")?, table.int("ended")?);
        let driver = table.int("driver")?;
        table.rows(|i| Ok(Self { name: name(i), driver: driver[i], started: started[i], ended: ended[i] }))
    }
}

impl Row for StageRun {
    fn encode(rows: Builder<Self>) -> Builder<Self> {
        rows.text("query", |row| &row.query)
            .text("name", |row| &row.name)
            .int("started", |row| row.started)
            .int("ended", |row| row.ended)
            .int("tasks", |row| row.work.tasks)
            .int("median_task", |row| row.work.median_task)
            .int("longest_task", |row| row.work.longest_task)
            .text("straggler", |row| &row.work.straggler)
            .int("spilled", |row| row.work.spilled)
            .int("shuffle_read", |row| row.work.shuffle_read)
            .int("shuffle_written", |row| row.work.shuffle_written)
            .int("fetch_wait", |row| row.work.fetch_wait)
            .int("gc", |row| row.work.gc)
    }

    fn decode(table: &Columns) -> Result<Vec<Self>, String> {
        let (query, name, straggler) = (table.text("query")?, table.text("name")?, table.text("straggler")?);
        let (started, ended, tasks) = (table.int("started")?, table.int("ended")?, table.int("tasks")?);
        let (median, longest) = (table.int("median_task")?, table.int("longest_task")?);
        let (read, written) = (table.int("shuffle_read")?, table.int("shuffle_written")?);
        let (spilled, fetch_wait, gc) = (table.int("spilled")?, table.int("fetch_wait")?, table.int("gc")?);
        table.rows(|i| {
            Ok(Self {
                query: query(i),
                name: name(i),
                started: started[i],
                ended: ended[i],
                work: StageWork {
                    tasks: tasks[i],
                    median_task: median[i],
                    longest_task: longest[i],
                    straggler: straggler(i),
                    spilled: spilled[i],
                    shuffle_read: read[i],
                    shuffle_written: written[i],
                    fetch_wait: fetch_wait[i],
                    gc: gc[i],
                },
            })
        })
    }
}

impl Row for Operator {
    fn encode(rows: Builder<Self>) -> Builder<Self> {
        rows.text("query", |row| &row.query)
            .text("name", |row| &row.name)
            .int("position", |row| row.position)
            .optional("parent", |row| row.parent)
            .text("detail", |row| &row.detail)
            .optional("rows", |row| row.rows)
            .optional("fused", |row| row.fused)
            .int("fell_back", |row| row.fell_back.into())
    }

    fn decode(table: &Columns) -> Result<Vec<Self>, String> {
        let (query, name, detail) = (table.text("query")?, table.text("name")?, table.text("detail")?);
        let (position, parent, rows) = (table.int("position")?, table.optional("parent")?, table.optional("rows")?);
        let (fused, fell_back) = (table.optional("fused")?, table.int("fell_back")?);
        table.rows(|i| {
            Ok(Self {
                query: query(i),
                name: name(i),
                position: position[i],
                parent: parent(i),
                detail: detail(i),
                rows: rows(i),
                fused: fused(i),
                fell_back: fell_back[i] != 0,
            })
        })
    }
}

impl Row for Listing {
    fn encode(rows: Builder<Self>) -> Builder<Self> {
        rows.text("file", |row| &row.file).text("text", |row| &row.text)
    }

    fn decode(table: &Columns) -> Result<Vec<Self>, String> {
        let (file, text) = (table.text("file")?, table.text("text")?);
        table.rows(|i| Ok(Self { file: file(i), text: text(i) }))
    }
}

impl Row for Region {
    fn encode(rows: Builder<Self>) -> Builder<Self> {
        rows.text("query", |row| &row.query)
            .text("file", |row| &row.file)
            .int("first", |row| row.first)
            .int("last", |row| row.last)
            .text("operator", |row| &row.operator)
            .text("expression", |row| &row.expression)
    }

    fn decode(table: &Columns) -> Result<Vec<Self>, String> {
        let (query, file) = (table.text("query")?, table.text("file")?);
        let (first, last) = (table.int("first")?, table.int("last")?);
        let (operator, expression) = (table.text("operator")?, table.text("expression")?);
        table.rows(|i| {
            Ok(Self {
                query: query(i),
                file: file(i),
                first: first[i],
                last: last[i],
                operator: operator(i),
                expression: expression(i),
            })
        })
    }
}
