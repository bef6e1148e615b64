"""Data sets, stores, preprocessing, tile layouts, scoring and the bundle manifest."""
