"""`usher explain` says why a job is in its current state. It only reads, with the user's own RBAC."""
