"""What a pixel means and where it lies, and the one way to open a picture or a raster."""
