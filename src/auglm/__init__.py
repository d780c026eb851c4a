"""Bayesian GLMs and mixed models."""
