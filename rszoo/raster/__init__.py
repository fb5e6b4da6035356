"""Windowed reading, grids and class maps."""
