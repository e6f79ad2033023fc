"""The executors of an elastic run. Each has a decision of its own, whose cost is the same in any job."""
