//! The columns of each table. A new table is one `Row` and one line in `TABLES`.

use arrow_array::RecordBatch;
use arrow_schema::{DataType, FieldRef};
use ascribe_model::{
    Attributes, Batch, Diagnostic, Event, Frame, Id, Metric, Mode, Node, Role, Severity, Symbol, SymbolKind, Total,
    Track, Unit,
};

use crate::columns::{Builder, Columns};

pub(crate) struct Table {
    pub name: &'static str,
    /// Whether rows with the same `id` are equal, so that one of them is enough.
    pub keyed: bool,
    pub encode: fn(&Batch) -> RecordBatch,
    pub decode: fn(&RecordBatch, &mut Batch) -> Result<(), String>,
}

macro_rules! table {
    ($field:ident, keyed: $keyed:literal) => {
        Table {
            name: stringify!($field),
            keyed: $keyed,
            encode: |batch| Row::encode(Builder::new(&batch.$field)).finish(),
            decode: |columns, batch| Row::decode(&Columns(columns)).map(|rows| batch.$field = rows),
        }
    };
}

/// A table refers only to itself and to those before it.
pub(crate) const TABLES: [Table; 14] = [
    table!(symbols, keyed: true),
    table!(frames, keyed: true),
    table!(nodes, keyed: true),
    table!(tracks, keyed: false),
    table!(metrics, keyed: true),
    table!(attributes, keyed: true),
    table!(events, keyed: false),
    table!(diagnostics, keyed: false),
    table!(totals, keyed: false),
    table!(queries, keyed: false),
    table!(stages, keyed: false),
    table!(operators, keyed: false),
    table!(listings, keyed: false),
    table!(regions, keyed: false),
];
/// Every profile has so many of [`TABLES`]. An older one lacks the rest.
pub(crate) const REQUIRED_TABLES: usize = 9;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnType {
    Integer,
    Text,
    /// From text to text.
    Map,
}

/// Each table's name and columns.
pub fn schema() -> impl Iterator<Item = (&'static str, Vec<(String, ColumnType)>)> {
    let column = |field: &FieldRef| {
        let kind = match field.data_type() {
            DataType::Int64 => ColumnType::Integer,
            DataType::Utf8 => ColumnType::Text,
            _ => ColumnType::Map,
        };
        (field.name().clone(), kind)
    };
    TABLES.into_iter().map(move |table| {
        (table.name, (table.encode)(&Batch::default()).schema().fields().iter().map(column).collect())
    })
}

pub(crate) trait Row: Sized {
    fn encode(rows: Builder<Self>) -> Builder<Self>;
    fn decode(table: &Columns) -> Result<Vec<Self>, String>;
}

fn raw(id: Option<Id>) -> Option<i64> {
    id.map(|id| id.0)
}

impl Row for Symbol {
    fn encode(rows: Builder<Self>) -> Builder<Self> {
        rows.int("id", |row| row.id.0)
            .text("kind", |row| row.kind.as_str())
            .text("name", |row| &row.name)
            .text("module", |row| &row.module)
            .text("file", |row| &row.file)
    }

    fn decode(table: &Columns) -> Result<Vec<Self>, String> {
        let (id, kind) = (table.int("id")?, table.named("kind", SymbolKind::from_name)?);
        let (name, module, file) = (table.text("name")?, table.text("module")?, table.text("file")?);
        table.rows(|i| Ok(Self { id: Id(id[i]), kind: kind(i)?, name: name(i), module: module(i), file: file(i) }))
    }
}

impl Row for Frame {
    fn encode(rows: Builder<Self>) -> Builder<Self> {
        rows.int("id", |row| row.id.0)
            .int("symbol", |row| row.symbol.0)
            .int("line", |row| row.line.into())
            .text("mode", |row| row.mode.as_str())
    }

    fn decode(table: &Columns) -> Result<Vec<Self>, String> {
        let (id, symbol, line) = (table.int("id")?, table.int("symbol")?, table.int("line")?);
        let mode = table.named("mode", Mode::from_name)?;
        table.rows(|i| {
            let line = line[i].try_into().map_err(|_| format!("line number {}", line[i]))?;
            Ok(Self { id: Id(id[i]), symbol: Id(symbol[i]), line, mode: mode(i)? })
        })
    }
}

impl Row for Node {
    fn encode(rows: Builder<Self>) -> Builder<Self> {
        rows.int("id", |row| row.id.0).optional("parent", |row| raw(row.parent)).int("frame", |row| row.frame.0)
    }

    fn decode(table: &Columns) -> Result<Vec<Self>, String> {
        let (id, parent, frame) = (table.int("id")?, table.optional("parent")?, table.int("frame")?);
        table.rows(|i| Ok(Self { id: Id(id[i]), parent: parent(i).map(Id), frame: Id(frame[i]) }))
    }
}

impl Row for Track {
    fn encode(rows: Builder<Self>) -> Builder<Self> {
        rows.int("id", |row| row.id.0)
            .int("revision", |row| row.revision)
            .text("host", |row| &row.host)
            .int("pid", |row| row.pid)
            .int("tid", |row| row.tid)
            .text("process", |row| &row.process)
            .text("name", |row| &row.name)
            .text("role", |row| row.role.as_str())
            .optional("rank", |row| row.rank)
    }

    fn decode(table: &Columns) -> Result<Vec<Self>, String> {
        let (id, revision, pid, tid) = (table.int("id")?, table.int("revision")?, table.int("pid")?, table.int("tid")?);
        let (host, process, name) = (table.text("host")?, table.text("process")?, table.text("name")?);
        let (role, rank) = (table.named("role", Role::from_name)?, table.optional("rank")?);
        table.rows(|i| {
            Ok(Self {
                id: Id(id[i]),
                revision: revision[i],
                host: host(i),
                pid: pid[i],
                tid: tid[i],
                process: process(i),
                name: name(i),
                role: role(i)?,
                rank: rank(i),
            })
        })
    }
}

impl Row for Metric {
    fn encode(rows: Builder<Self>) -> Builder<Self> {
        rows.int("id", |row| row.id.0).text("name", |row| &row.name).text("unit", |row| row.unit.as_str())
    }

    fn decode(table: &Columns) -> Result<Vec<Self>, String> {
        let (id, name, unit) = (table.int("id")?, table.text("name")?, table.named("unit", Unit::from_name)?);
        table.rows(|i| Ok(Self { id: Id(id[i]), name: name(i), unit: unit(i)? }))
    }
}

impl Row for Attributes {
    fn encode(rows: Builder<Self>) -> Builder<Self> {
        rows.int("id", |row| row.id.0).map("entries", |row| &row.values)
    }

    fn decode(table: &Columns) -> Result<Vec<Self>, String> {
        let (id, entries) = (table.int("id")?, table.map("entries")?);
        table.rows(|i| Ok(Self { id: Id(id[i]), values: entries(i) }))
    }
}

impl Row for Event {
    fn encode(rows: Builder<Self>) -> Builder<Self> {
        rows.int("time", |row| row.time)
            .optional("duration", |row| row.duration)
            .int("track", |row| row.track.0)
            .int("metric", |row| row.metric.0)
            .int("value", |row| row.value)
            .int("samples", |row| row.samples)
            .optional("code", |row| raw(row.code))
            .optional("operator", |row| raw(row.operator))
            .optional("data", |row| raw(row.data))
            .optional("kernel", |row| raw(row.kernel))
            .optional("address", |row| row.address)
            .optional("link", |row| raw(row.link))
            .optional("attributes", |row| raw(row.attributes))
    }

    fn decode(table: &Columns) -> Result<Vec<Self>, String> {
        let (time, track, metric) = (table.int("time")?, table.int("track")?, table.int("metric")?);
        let (value, samples, duration) = (table.int("value")?, table.int("samples")?, table.optional("duration")?);
        let (code, operator, data) = (table.optional("code")?, table.optional("operator")?, table.optional("data")?);
        let (kernel, address) = (table.optional("kernel")?, table.optional("address")?);
        let (link, attributes) = (table.optional("link")?, table.optional("attributes")?);
        let event = |i: usize| Self {
            time: time[i],
            duration: duration(i),
            track: Id(track[i]),
            metric: Id(metric[i]),
            value: value[i],
            samples: samples[i],
            code: code(i).map(Id),
            operator: operator(i).map(Id),
            data: data(i).map(Id),
            kernel: kernel(i).map(Id),
            address: address(i),
            link: link(i).map(Id),
            attributes: attributes(i).map(Id),
        };
        Ok((0..time.len()).map(event).collect())
    }
}

impl Row for Diagnostic {
    fn encode(rows: Builder<Self>) -> Builder<Self> {
        rows.text("severity", |row| row.severity.as_str())
            .text("code", |row| &row.code)
            .text("message", |row| &row.message)
            .int("count", |row| row.count)
    }

    fn decode(table: &Columns) -> Result<Vec<Self>, String> {
        let (severity, count) = (table.named("severity", Severity::from_name)?, table.int("count")?);
        let (code, message) = (table.text("code")?, table.text("message")?);
        table.rows(|i| Ok(Self { severity: severity(i)?, code: code(i), message: message(i), count: count[i] }))
    }
}

impl Row for Total {
    fn encode(rows: Builder<Self>) -> Builder<Self> {
        rows.text("name", |row| &row.name).int("value", |row| row.value)
    }

    fn decode(table: &Columns) -> Result<Vec<Self>, String> {
        let (name, value) = (table.text("name")?, table.int("value")?);
        table.rows(|i| Ok(Self { name: name(i), value: value[i] }))
    }
}
