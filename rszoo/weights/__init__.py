"""The model folder format, and weights from the Hub."""
