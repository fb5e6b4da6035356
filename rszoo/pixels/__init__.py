"""Land-cover classification of single pixels, from a Landsat product to an assessed map."""
