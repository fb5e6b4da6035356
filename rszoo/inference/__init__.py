"""Running a model fast: optimisation and export."""
