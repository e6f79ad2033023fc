"""`usher wait` watches one job until it has an outcome."""
