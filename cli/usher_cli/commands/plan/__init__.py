"""`usher plan` shows the Workloads that Usher would make of manifests, and what Kueue would then do."""
