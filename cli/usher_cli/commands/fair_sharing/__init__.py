"""`usher fair-sharing`: Kueue's configuration for a FairSharingPolicy."""
