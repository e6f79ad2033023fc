"""`usher sandbox`."""
