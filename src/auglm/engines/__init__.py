"""The routes from a specification to posterior draws."""
