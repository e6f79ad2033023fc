"""`usher list` shows the state of many jobs, one row for each."""
