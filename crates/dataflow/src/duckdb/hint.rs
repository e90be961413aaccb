//! What one frame says about DuckDB's work.

use std::rc::Rc;

use ascribe_model::Symbol;

/// After `Physical`: base classes, and classes that are no operators.
const NO_OPERATORS: [&str; 7] = ["Operator", "Join", "ComparisonJoin", "RangeJoin", "Plan", "PlanGenerator", "Type"];
/// Where DuckDB's name for an operator is not its class's.
const RENAMED: [(&str, &str); 8] = [
    ("HashAggregate", "HASH_GROUP_BY"),
    ("PerfectHashAggregate", "PERFECT_HASH_GROUP_BY"),
    ("Order", "ORDER_BY"),
    ("IEJoin", "IE_JOIN"),
    ("AsOfJoin", "ASOF_JOIN"),
    ("BlockwiseNLJoin", "BLOCKWISE_NL_JOIN"),
    ("CTE", "CTE"),
    ("RecursiveCTE", "RECURSIVE_CTE"),
];
/// How the classes start that work for an operator in tasks of their own.
const HELPERS: [(&str, &str); 8] = [
    ("JoinHashTable", "HASH_JOIN"),
    ("HashJoin", "HASH_JOIN"),
    ("PerfectHashJoin", "HASH_JOIN"),
    ("RadixPartitionedHashTable", "HASH_GROUP_BY"),
    ("RadixHT", "HASH_GROUP_BY"),
    ("GroupedAggregateHashTable", "HASH_GROUP_BY"),
    ("HashAggregate", "HASH_GROUP_BY"),
    ("Window", "WINDOW"),
];
const PLANNERS: [&str; 6] = ["Parser", "Planner", "Binder", "Optimizer", "PhysicalPlanGenerator", "Transformer"];
/// How the classes start that every expression uses.
const PLUMBING: [&str; 12] = [
    "Vector",
    "FlatVector",
    "ConstantVector",
    "StringVector",
    "Unified",
    "Selection",
    "Validity",
    "DataChunk",
    "LogicalType",
    "Value",
    "Expression",
    "Bound",
];

pub(crate) enum Hint {
    None,
    /// A caller's thread is in a query.
    Client,
    Planning,
    Profiling,
    Task,
    Operator {
        name: Rc<str>,
        /// Its place in the pipeline, if the method shows that.
        role: Option<&'static str>,
        /// Otherwise other operators use the class too.
        is_sure: bool,
    },
    Expression,
    Function(Rc<str>),
}

fn operator_name(class: &str) -> String {
    if let Some((_, name)) = RENAMED.iter().find(|(renamed, _)| *renamed == class) {
        return (*name).into();
    }
    let mut name = String::new();
    for letter in class.chars() {
        if letter.is_ascii_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_uppercase());
    }
    name
}

fn role_of(method: &str) -> Option<&'static str> {
    match method.strip_suffix("Internal").unwrap_or(method) {
        "GetData" => Some("pipeline source"),
        "Execute" | "FinalExecute" => Some("pipeline"),
        "Sink" | "Combine" | "Finalize" => Some("pipeline sink"),
        _ => None,
    }
}

/// Of `BinaryExecutor::Execute<int, duckdb::MultiplyOperator>`, that is `MultiplyOperator`.
fn function_in(name: &str) -> Option<&str> {
    let words = || name.split(|it: char| !it.is_alphanumeric() && it != '_');
    let is_function = |word: &&str| {
        let is_wrapper = word.contains("Scalar") || word.starts_with("Bound");
        !is_wrapper
            && ["Operator", "Function", "Fun"].iter().any(|end| word.ends_with(end) && word.len() > end.len() + 1)
            && !["UnaryFunction", "BinaryFunction", "TernaryFunction"].contains(word)
    };
    let is_telling =
        |class: &&str| !class.ends_with("Executor") && !PLUMBING.iter().any(|start| class.starts_with(start));
    let is_class = |word: &&str| word.starts_with(char::is_uppercase) && !word.contains("Scalar");
    words().rfind(is_function).or(words().next().filter(is_class).filter(is_telling))
}

impl Hint {
    pub fn of(symbol: &Symbol) -> Self {
        if symbol.name.starts_with("duckdb_re2::") {
            return Self::Function("regular expression".into());
        }
        let Some(name) = symbol.name.strip_prefix("duckdb::") else { return Self::None };
        let (class, method) = name.split_once("::").unwrap_or((name, ""));
        let physical = class.strip_prefix("Physical").filter(|_| !method.is_empty() && !class.contains(['<', '(']));
        if let Some(class) = physical.filter(|class| !NO_OPERATORS.contains(class)) {
            return Self::Operator { name: operator_name(class).into(), role: role_of(method), is_sure: true };
        }
        if let Some((_, name)) = HELPERS.iter().find(|(start, _)| class.starts_with(start)) {
            return Self::Operator { name: (*name).into(), role: Some("pipeline sink"), is_sure: false };
        }
        match class {
            "ClientContext" | "PendingQueryResult" | "StreamQueryResult" => Self::Client,
            "ExecutorTask" | "PipelineTask" | "PipelineExecutor" => Self::Task,
            // It gathers small results, and its frames do not say whose.
            "CachingPhysicalOperator" => {
                Self::Operator { name: "FILTER or a join".into(), role: Some("pipeline"), is_sure: true }
            }
            "QueryProfiler" | "OperatorProfiler" => Self::Profiling,
            "ExpressionExecutor" => Self::Expression,
            _ if PLANNERS.contains(&class) => Self::Planning,
            _ => function_in(name).map_or(Self::None, |function| Self::Function(function.into())),
        }
    }
}
