//! What one frame says about the operator that is running.

use std::rc::Rc;

use ascribe_model::{Id, IdHasher, Symbol, SymbolKind};

const GENERATED: &str = "org.apache.spark.sql.catalyst.expressions.GeneratedClass";
const EXECUTION: &str = "sql.execution.";

const FILE_SCANS: &[&str] = &["FileSourceScan", "BatchScan"];
const SHUFFLES: &[&str] = &["ShuffleExchange", "ReusedExchange", "TakeOrdered", "CollectLimit"];
const PYTHON: &[&str] = &["Python", "Pandas", "InArrow"];

const CONVERSIONS: [&str; 5] = [
    "net.razorvine.",
    "org.apache.arrow.",
    "org.apache.spark.sql.execution.arrow.",
    "org.apache.spark.sql.execution.python.EvaluatePython",
    "org.apache.spark.sql.vectorized.ArrowColumnVector",
];

/// Code that works for an operator and is not named after it: how its name starts after `org.apache.spark.`, and parts
/// of the operators' class names. The first match counts.
const RULES: [(&str, &[&str]); 25] = [
    // A scan leaves its values encoded until a row needs them.
    ("sql.execution.datasources.parquet.ParquetDictionary", FILE_SCANS),
    ("sql.execution.datasources.orc.OrcAtomicColumnVector", FILE_SCANS),
    ("sql.execution.datasources.FileScanRDD", FILE_SCANS),
    ("sql.execution.datasources.v2.DataSourceRDD", &["BatchScan", "ContinuousScan"]),
    ("sql.execution.datasources.v2.PartitionIterator", &["BatchScan"]),
    ("sql.execution.datasources.v2.MetricsIterator", &["BatchScan"]),
    ("sql.execution.datasources.jdbc.JdbcUtils$$anon", &["RowDataSourceScan"]),
    ("rdd.HadoopRDD", &["HiveTableScan", "RDDScan"]),
    ("sql.hive.HadoopTableReader", &["HiveTableScan"]),
    ("sql.execution.columnar.", &["InMemoryTableScan"]),
    ("sql.execution.ShuffledRowRDD", SHUFFLES),
    ("shuffle.BlockStoreShuffleReader", SHUFFLES),
    ("storage.ShuffleBlockFetcherIterator", SHUFFLES),
    ("sql.execution.UnsafeRowSerializerInstance$$anon$2", SHUFFLES),
    ("sql.execution.python.", PYTHON),
    ("api.python.BasePythonRunner", PYTHON),
    ("sql.execution.window.WindowGroupLimit", &["WindowGroupLimit"]),
    ("sql.execution.window.", &["WindowExec", "WindowInPandas", "WindowPython"]),
    ("sql.execution.aggregate.ObjectAggregationIterator", &["ObjectHashAggregate"]),
    ("sql.execution.aggregate.SortBasedAggregationIterator", &["SortAggregate"]),
    ("sql.execution.aggregate.TungstenAggregationIterator", &["HashAggregate"]),
    ("sql.execution.UnsafeExternalRowSorter", &["SortExec"]),
    ("sql.execution.joins.SortMerge", &["SortMergeJoin"]),
    ("sql.execution.joins.HashJoin", &["HashJoin"]),
    ("sql.execution.joins.UnsafeCartesianRDD", &["CartesianProduct"]),
];

#[derive(Clone)]
pub(crate) enum Classes {
    Containing(&'static [&'static str]),
    Named(Rc<str>),
}

#[derive(Clone)]
pub(crate) enum Hint {
    None,
    /// A pool's thread waits for work.
    Idle,
    /// The task's own work starts here, unless it is being deserialized.
    Body,
    Deserialization,
    Compilation,
    /// An RDD's partition is being computed.
    Compute,
    HashBuild,
    /// Rows are being converted for Python, or from it.
    Conversion,
    Generated {
        file: Rc<str>,
        line: u32,
        is_fused: bool,
    },
    /// Code of an operator that is not generated. `owner` stands for the frame's class.
    Operator {
        classes: Classes,
        owner: Id,
        simple_class: Rc<str>,
        is_iterator_method: bool,
    },
}

impl Classes {
    pub fn has(&self, class: &str) -> bool {
        match self {
            Self::Containing(parts) => parts.iter().any(|part| class.contains(part)),
            Self::Named(name) => **name == *class,
        }
    }

    /// `name` is a method's, after `org.apache.spark.`.
    fn of(name: &str, outer_class: &str) -> Option<Self> {
        if let Some((_, parts)) = RULES.iter().find(|(start, _)| name.starts_with(start)) {
            return Some(Self::Containing(parts));
        }
        let stem = outer_class.strip_suffix("Exec").or(outer_class.strip_suffix("EvaluatorFactory"));
        stem.filter(|_| name.starts_with(EXECUTION)).map(|stem| Self::Named(format!("{stem}Exec").into()))
    }
}

impl Hint {
    pub fn of(symbol: &Symbol, line: u32) -> Self {
        let (Some((class, method)), SymbolKind::Java) = (symbol.name.rsplit_once('.'), symbol.kind) else {
            return Self::None;
        };
        if class.starts_with(GENERATED) {
            let file = symbol.file.rsplit('/').next().unwrap_or_default().into();
            return Self::Generated { file, line, is_fused: class.contains("$GeneratedIterator") };
        }
        if CONVERSIONS.iter().any(|start| class.starts_with(start)) {
            return Self::Conversion;
        }
        let Some(name) = symbol.name.strip_prefix("org.apache.spark.") else {
            return match &*symbol.name {
                "java.util.concurrent.ThreadPoolExecutor.getTask" => Self::Idle,
                _ => Self::None,
            };
        };
        let simple = class.rsplit('.').next().unwrap_or(class);
        match (simple.split('$').next().unwrap_or(simple), method) {
            ("ShuffleMapTask" | "ResultTask", "runTask") => Self::Body,
            ("JavaSerializerInstance", "deserialize") | ("Broadcast", "value") => Self::Deserialization,
            ("CodeGenerator", "compile" | "generate") => Self::Compilation,
            ("RDD", "iterator") => Self::Compute,
            ("HashedRelation", "apply") => Self::HashBuild,
            (outer, _) => Classes::of(name, outer).map_or(Self::None, |classes| Self::Operator {
                classes,
                simple_class: simple.into(),
                owner: IdHasher::new("class").text(class).finish(),
                is_iterator_method: matches!(method, "next" | "hasNext"),
            }),
        }
    }
}
