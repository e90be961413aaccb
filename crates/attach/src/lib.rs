//! Puts the agent into launched programs and running JVMs.
