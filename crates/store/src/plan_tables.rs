//! The columns of the tables that describe a dataflow engine's queries.

use ascribe_model::{Balance, Listing, Operator, QueryRun, Region, StageRun, StageWork};

use crate::columns::{Builder, Columns};
use crate::tables::Row;

impl Row for QueryRun {
    fn encode(rows: Builder<Self>) -> Builder<Self> {
        rows.text("name", |row| &row.name)
            .int("driver", |row| row.driver)
            .int("started", |row| row.started)
            .int("ended", |row| row.ended)
            .text("title", |row| &row.title)
            .optional("is_running", |row| row.is_running.then_some(1))
    }

    fn decode(table: &Columns) -> Result<Vec<Self>, String> {
        let (name, started, ended) = (table.text("name")?, table.int("started")?, table.int("ended")?);
        let driver = table.int("driver")?;
        let (title, is_running) = (table.optional_text("title")?, table.optional("is_running")?);
        table.rows(|i| {
            let (title, is_running) = (title(i), is_running(i).is_some());
            Ok(Self { name: name(i), driver: driver[i], started: started[i], ended: ended[i], title, is_running })
        })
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
            .optional("second_task", |row| row.work.balance.map(|it| it.second_task))
            .optional("median_rows", |row| row.work.balance.map(|it| it.median_rows))
            .optional("longest_rows", |row| row.work.balance.map(|it| it.longest_rows))
            .optional("median_bytes", |row| row.work.balance.map(|it| it.median_bytes))
            .optional("longest_bytes", |row| row.work.balance.map(|it| it.longest_bytes))
    }

    fn decode(table: &Columns) -> Result<Vec<Self>, String> {
        let (query, name, straggler) = (table.text("query")?, table.text("name")?, table.text("straggler")?);
        let (started, ended, tasks) = (table.int("started")?, table.int("ended")?, table.int("tasks")?);
        let (median, longest) = (table.int("median_task")?, table.int("longest_task")?);
        let (read, written) = (table.int("shuffle_read")?, table.int("shuffle_written")?);
        let (spilled, fetch_wait, gc) = (table.int("spilled")?, table.int("fetch_wait")?, table.int("gc")?);
        let second_task = table.optional("second_task")?;
        let median_rows = table.optional("median_rows")?;
        let longest_rows = table.optional("longest_rows")?;
        let median_bytes = table.optional("median_bytes")?;
        let longest_bytes = table.optional("longest_bytes")?;
        let balance = |i| {
            Some(Balance {
                second_task: second_task(i)?,
                median_rows: median_rows(i)?,
                longest_rows: longest_rows(i)?,
                median_bytes: median_bytes(i)?,
                longest_bytes: longest_bytes(i)?,
            })
        };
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
                    balance: balance(i),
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
            .text("title", |row| &row.title)
            .map("lines", |row| &row.lines)
            .optional("revision", |row| row.revision)
    }

    fn decode(table: &Columns) -> Result<Vec<Self>, String> {
        let (query, name, detail) = (table.text("query")?, table.text("name")?, table.text("detail")?);
        let (position, parent, rows) = (table.int("position")?, table.optional("parent")?, table.optional("rows")?);
        let (fused, fell_back) = (table.optional("fused")?, table.int("fell_back")?);
        let (title, lines) = (table.optional_text("title")?, table.optional_map("lines")?);
        let revision = table.optional("revision")?;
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
                title: title(i),
                lines: lines(i),
                revision: revision(i),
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
