//! Runs the sources and feeds the store.
