"""A folder for each subcommand of `usher`."""
