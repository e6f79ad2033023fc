"""`usher record`: a capture of events, without secrets."""
