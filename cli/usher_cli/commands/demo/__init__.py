"""`usher demo` runs the real functions through a scripted story in a sandbox."""
