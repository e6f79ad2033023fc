"""`usher top` shows how full each ClusterQueue is, who holds its quota, and who waits for it."""
