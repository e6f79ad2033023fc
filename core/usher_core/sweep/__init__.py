"""Visits many jobs: all of them, to repair what lost events left, or those that a class affects."""
