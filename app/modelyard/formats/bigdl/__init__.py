"""BigDL model files, releases 0.4 to 2.4."""
