"""Shrinkage priors on more columns than rows. Start with `block.py`."""
