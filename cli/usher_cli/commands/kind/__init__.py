"""`usher kind`: a description's manifests, and its check against the CRD."""
