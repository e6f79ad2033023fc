"""`usher serve` runs the functions on this machine."""
