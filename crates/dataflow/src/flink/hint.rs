//! What one frame says about a task's work.

use std::rc::Rc;

use ascribe_model::{Symbol, SymbolKind, marker};

const FLINK: &str = "org.apache.flink.";
/// What is neither Flink's nor a function of the user's.
const PLATFORM: [&str; 10] = [
    "org.apache.pekko.",
    "org.codehaus.",
    "org.slf4j.",
    "org.apache.commons.",
    "java.",
    "javax.",
    "jdk.",
    "sun.",
    "com.sun.",
    "scala.",
];
const STATE: [&str; 5] = [
    "org.apache.flink.runtime.state.",
    "org.apache.flink.state.",
    "org.apache.flink.contrib.streaming.state.",
    "org.rocksdb.",
    "org.forstdb.",
];

#[derive(Clone)]
pub(crate) enum Hint {
    None,
    /// The first operator gets its input.
    Input,
    /// A record or a watermark goes to the next operator.
    Push,
    /// The task has nothing that it can do.
    Waiting,
    /// One of the markers that lie under an operator.
    Part(&'static str),
    Flink {
        class: Rc<str>,
    },
    /// The name is the class's own and the method's.
    Foreign {
        class: Rc<str>,
        name: Rc<str>,
    },
}

impl Hint {
    pub fn of(symbol: &Symbol) -> Self {
        let (Some((class, method)), SymbolKind::Java) = (symbol.name.rsplit_once('.'), symbol.kind) else {
            return Self::None;
        };
        let simple = class.rsplit('.').next().unwrap_or(class);
        let is_flinks = class.starts_with(FLINK) && !class.contains(".examples.");
        match (simple, method) {
            _ if PLATFORM.iter().any(|start| class.starts_with(start)) => Self::None,
            ("KeyGroupRangeAssignment", _) => Self::None,
            _ if STATE.iter().any(|start| class.starts_with(start)) => Self::Part(marker::STATE_ACCESS),
            // A lambda's own method follows.
            _ if simple.contains("$$Lambda") => Self::None,
            _ if !is_flinks => Self::Foreign { class: class.into(), name: format!("{simple}.{method}").into() },
            ("StreamTask", "processInput") | ("SourceStreamTask$LegacySourceFunctionThread", "run") => Self::Input,
            ("ChainingOutput" | "CopyingChainingOutput", "pushToOperator" | "emitWatermark") => Self::Push,
            ("TaskMailboxImpl", "take") => Self::Waiting,
            ("LocalBufferPool", "requestMemorySegmentBlocking") => Self::Part(marker::BACK_PRESSURE),
            ("RecordWriter", "serializeRecord") => Self::Part(marker::SERIALIZATION),
            _ if simple.ends_with("erializer") => Self::Part(marker::SERIALIZATION),
            _ => Self::Flink { class: class.into() },
        }
    }

    pub fn class(&self) -> Option<&str> {
        match self {
            Self::Flink { class } | Self::Foreign { class, .. } => Some(class),
            _ => None,
        }
    }
}
