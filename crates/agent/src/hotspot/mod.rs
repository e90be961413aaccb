//! Access to the JVM that the agent lives in. What is recorded of it is in `jvm`.

pub mod frozen;
pub mod instance;
pub mod jni;
pub mod jvmti;
pub mod tornado;
pub mod vmstructs;
