"""The compiled samplers. They see arrays alone; docs/samplers.md gives the notation and the references."""
