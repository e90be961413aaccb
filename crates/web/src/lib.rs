//! The viewer. The page asks questions that a [`Server`] answers from the profile, or that the page answers itself
//! from the snapshot in an exported [`html`] file.

mod about;
mod api;
mod assets;
mod diff;
pub mod html;
mod plans;
mod quoted_sources;
mod server;
mod snapshot;
mod sources;
mod spans;

pub use api::Viewer;
pub use diff::Base;
pub use server::Server;
pub use sources::{SourceError, Sources};
