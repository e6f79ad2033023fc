"""`usher record` writes a cluster's events to a capture, with the secrets taken out."""
