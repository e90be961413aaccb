//! The shared-memory protocol between the agent and the recorder.
