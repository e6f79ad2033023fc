"""`usher serve`: the functions on this machine."""
