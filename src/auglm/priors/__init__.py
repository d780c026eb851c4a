"""Prior distributions as plain data, and the keys that assign them to parameters."""
