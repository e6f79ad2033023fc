"""`usher list`: many jobs at a glance."""
