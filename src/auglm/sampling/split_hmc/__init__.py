"""Split Hamiltonian Monte Carlo, for any likelihood. Start with `transition.py`."""
