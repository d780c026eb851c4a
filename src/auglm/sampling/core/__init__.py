"""The Gaussian conditional that the samplers share, and the arrays that it works on."""
