"""The confusion matrix, everything derived from it, and its figures and pages."""
