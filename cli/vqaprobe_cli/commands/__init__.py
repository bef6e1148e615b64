"""One command a file: `add_arguments` declares it, and `run` imports what it needs and returns a status."""
