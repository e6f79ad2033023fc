"""Reconciles each application with its Kueue Workload."""

__version__ = "0.2.0"
