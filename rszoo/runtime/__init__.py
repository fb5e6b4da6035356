"""Making a network fast on a device: `optimize` and what it is built from."""
