"""Class names; labels from tables, vectors and rasters; and splitting by group."""
