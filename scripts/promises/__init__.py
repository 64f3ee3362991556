"""Checks that what worked with a release works today. Each module here checks one promise."""
