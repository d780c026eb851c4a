"""Pictures of what `posterior` computes. Importing any module here imports matplotlib."""
