"""The subcommands of `usher`. Each has a folder, in which `command.py` defines its click command."""
