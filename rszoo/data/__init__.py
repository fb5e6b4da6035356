"""Data sets, image reading, splits, the duplicate check and batch augmentation."""
