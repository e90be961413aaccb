//! The reading verbs, run on profiles whose right answers are known.

mod corpus;
mod diff;
mod engines;
mod exhaustion;
mod export;
mod findings;
mod fixture;
mod fleet;
mod import;
mod mutation;
mod plans;
mod producers;
mod readers;
mod released;
mod secrets;
mod server;
mod spans;
mod terminal;
mod tornado;
