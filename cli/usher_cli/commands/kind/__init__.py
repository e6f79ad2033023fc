"""The command `usher kind`, which prints a described kind's manifests and checks it against its CRD."""
