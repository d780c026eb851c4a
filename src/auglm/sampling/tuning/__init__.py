"""Warm-up: what the samplers learn before they keep any draws."""
