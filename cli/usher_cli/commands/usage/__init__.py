"""`usher usage` adds up the resource-seconds that jobs have held."""
