"""report.json in words and pictures."""
