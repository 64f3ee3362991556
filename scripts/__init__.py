"""Run each script from the root of the repository, as a module: `python -m scripts.check.book`."""
