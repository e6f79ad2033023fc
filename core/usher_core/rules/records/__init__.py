"""What Usher records on a Workload about a run: its start, its guarantee, its slots and its losses."""
