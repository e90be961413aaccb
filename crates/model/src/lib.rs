//! Events, nodes and metrics. Recording and viewing meet here and nowhere else.

pub mod access;
mod batch;
mod code;
pub mod command;
pub mod device;
mod event;
mod id;
pub mod marker;
pub mod metric;
pub mod parallel;
mod plan;
mod run;
pub mod state;
mod track;

pub use batch::Batch;
pub use code::{Frame, Mode, Node, Symbol, SymbolKind};
pub use event::{Attributes, Event};
pub use id::{Id, IdHasher};
pub use metric::{Metric, Unit};
pub use plan::{Balance, Listing, Operator, QueryRun, Region, StageRun, StageWork};
pub use run::{Diagnostic, RunInfo, Severity, Status, Total};
pub use track::{Role, Track};

/// Declares an enum whose variants are stored and shown by name.
macro_rules! named_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $text:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($(#[$variant_meta])* #[serde(rename = $text)] $variant,)+
        }

        impl $name {
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)+
                }
            }

            pub fn from_name(name: &str) -> Option<Self> {
                match name {
                    $($text => Some(Self::$variant),)+
                    _ => None,
                }
            }
        }
    };
}
pub(crate) use named_enum;
