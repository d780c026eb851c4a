"""The PyMC model, NUTS and nutpie on it, and the step method. Importing any module here imports PyMC."""
