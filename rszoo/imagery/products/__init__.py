"""Landsat and Sentinel-2 products, STAC items and loose band files, and stacking them."""
