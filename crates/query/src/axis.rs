//! What cost can be grouped and filtered by.

use std::fmt;
use std::str::FromStr;

use ascribe_model::{Attributes, access, parallel};

use crate::QueryError;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Axis {
    Code,
    Line,
    Thread,
    Tid,
    Role,
    Process,
    Rank,
    Host,
    Operator,
    Data,
    Kernel,
    State,
    Class,
    Stack,
    Span,
    Task,
    /// The end of the `data` path, with as much of it as tells it from others of its name.
    Variable,
    /// An attribute, by its key.
    Attribute(&'static str),
    Label(String),
}

pub(crate) const LABEL_PREFIX: &str = "label:";

impl Axis {
    pub(crate) const NAMED: &[(&str, Self)] = &[
        ("code", Self::Code),
        ("line", Self::Line),
        ("thread", Self::Thread),
        ("tid", Self::Tid),
        ("role", Self::Role),
        ("process", Self::Process),
        ("rank", Self::Rank),
        ("host", Self::Host),
        ("operator", Self::Operator),
        ("data", Self::Data),
        ("kernel", Self::Kernel),
        ("state", Self::State),
        ("class", Self::Class),
        ("stack", Self::Stack),
        ("span", Self::Span),
        ("task", Self::Task),
        ("variable", Self::Variable),
        (access::FIELD, Self::Attribute(access::FIELD)),
        (access::STORAGE, Self::Attribute(access::STORAGE)),
        (access::SIZE, Self::Attribute(access::SIZE)),
        (access::PART, Self::Attribute(access::PART)),
        (access::RECOVERY, Self::Attribute(access::RECOVERY)),
        (access::LOCALITY, Self::Attribute(access::LOCALITY)),
        (access::LEVEL, Self::Attribute(access::LEVEL)),
        (access::STRIDE, Self::Attribute(access::STRIDE)),
        (access::SHARING, Self::Attribute(access::SHARING)),
        (access::ALLOCATION, Self::Attribute(access::ALLOCATION)),
        (parallel::REGION, Self::Attribute(parallel::REGION)),
        (parallel::ACTIVITY, Self::Attribute(parallel::ACTIVITY)),
        (Attributes::WASTE, Self::Attribute(Attributes::WASTE)),
        (Attributes::OPERATION, Self::Attribute(Attributes::OPERATION)),
    ];

    pub(crate) fn choices() -> String {
        format!("{}, {LABEL_PREFIX}KEY", Self::NAMED.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", "))
    }

    /// Whether its value is an event's call stack. Every other axis follows from an event's context.
    pub fn is_call_stack(&self) -> bool {
        matches!(self, Self::Code | Self::Line)
    }
}

impl FromStr for Axis {
    type Err = QueryError;

    fn from_str(text: &str) -> Result<Self, QueryError> {
        let label = text.strip_prefix(LABEL_PREFIX).filter(|key| !key.is_empty()).map(|key| Self::Label(key.into()));
        let named = || Self::NAMED.iter().find(|(name, _)| *name == text).map(|(_, axis)| axis.clone());
        label.or_else(named).ok_or_else(|| QueryError::Axis(text.into()))
    }
}

impl fmt::Display for Axis {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Label(key) => write!(out, "{LABEL_PREFIX}{key}"),
            _ => out.write_str(Self::NAMED.iter().find(|(_, axis)| axis == self).map_or("", |(name, _)| name)),
        }
    }
}
