"""Reads jobs, Workloads and pods with the user's own credentials."""
