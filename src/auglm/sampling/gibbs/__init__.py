"""Gibbs sampling by data augmentation. Start with `sweep.py`."""
