"""`usher demo`: a scripted run in a sandbox."""
