"""`usher plan`: what Usher would make of manifests, and what Kueue would then do."""
