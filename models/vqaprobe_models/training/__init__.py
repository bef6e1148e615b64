"""Training an architecture on a data set and an image store."""
