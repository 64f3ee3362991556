"""Scripts that write files which are committed: expected answers, fixtures and pictures."""
