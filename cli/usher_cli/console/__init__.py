"""The input and output that the commands share: options, manifest files and printing."""
