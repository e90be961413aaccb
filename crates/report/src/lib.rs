//! A profile in the terminal.
