"""Gradient descent: batches, the step, the loop and its checkpoints."""
