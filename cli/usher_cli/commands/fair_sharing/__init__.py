"""`usher fair-sharing` prints Kueue's configuration for a FairSharingPolicy."""
