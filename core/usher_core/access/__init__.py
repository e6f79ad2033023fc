"""Which API server to reach, by what way and as whom, by the rules of kubectl."""
