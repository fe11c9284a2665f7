"""The steps of a fit, in order; `fit.py` runs them."""
