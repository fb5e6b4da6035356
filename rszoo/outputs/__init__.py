"""Files and run folders that are written whole and never over an input, and class maps."""
