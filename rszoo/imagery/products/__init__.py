"""Landsat products and loose band files, and stacking them."""
