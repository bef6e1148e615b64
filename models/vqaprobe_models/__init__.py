"""Architectures, feature extraction, training and export."""
