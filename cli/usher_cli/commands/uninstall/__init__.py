"""`usher uninstall` takes Usher out of a cluster, or out of one namespace, and stops no job."""
