"""A model in full, and what every sampler returns for it."""
