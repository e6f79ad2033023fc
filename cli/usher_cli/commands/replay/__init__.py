"""`usher replay` reads a capture of events, and plays it against a sandbox."""
