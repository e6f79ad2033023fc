"""What the commands read from a terminal or a file, and how they print."""
