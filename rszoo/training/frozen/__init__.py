"""Learning from the features of a frozen network: the probe, a pool of unlabelled images, and `review`."""
