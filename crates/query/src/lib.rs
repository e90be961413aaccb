//! Filtering and grouping a profile.
