"""The compiled samplers. docs/samplers.md gives the notation and the bibliography."""
