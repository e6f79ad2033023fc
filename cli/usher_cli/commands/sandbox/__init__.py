"""`usher sandbox` runs a local control plane to try things on."""
