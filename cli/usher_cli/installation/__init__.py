"""Usher's installation in a cluster, as the commands see it."""
