//! The tree of values that state dicts and checkpoints are made of.
