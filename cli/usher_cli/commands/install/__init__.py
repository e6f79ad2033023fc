"""`usher install` chooses the manifests that fit a cluster, and applies them. `steps.py` has the outline."""
