"""Stubs generated from probe.proto by `make stubs`."""
