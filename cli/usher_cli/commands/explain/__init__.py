"""`usher explain`: why a job is where it is, from reads alone and with the RBAC of whoever asks."""
