"""Compiled numerical routines that know nothing of models."""
