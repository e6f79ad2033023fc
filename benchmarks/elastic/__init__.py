"""Elastic executors: what they gain against a whole reservation, and what they cost."""
