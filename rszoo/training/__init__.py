"""Recipes, the training loop, the feature cache and evaluation."""
