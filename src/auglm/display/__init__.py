"""A model or a fit in words and equations: as text, HTML and LaTeX."""
