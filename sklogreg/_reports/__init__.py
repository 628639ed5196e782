"""Tables about a fitted model: its standard errors, and its comparison with scikit-learn."""
