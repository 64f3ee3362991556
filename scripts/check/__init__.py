"""Checks that CI runs: against PyTorch, of the book, and of the installed crate."""
