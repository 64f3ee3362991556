//! Runs a graded suite.
