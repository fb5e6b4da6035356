"""Labelled scenes: finding them, reading them, recognising copies, splitting and augmenting."""
