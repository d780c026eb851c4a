"""Answers from posterior draws. Nothing here runs a sampler."""
