"""Each analysis turns the answers of an audit into one entry of report.json."""
