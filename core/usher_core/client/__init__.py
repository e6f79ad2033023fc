"""Talks to Kubernetes, with credentials that are found as kubectl finds them."""
