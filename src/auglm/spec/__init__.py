"""What a model is: its family, link and priors, as plain data."""
