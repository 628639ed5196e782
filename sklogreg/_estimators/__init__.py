"""The public estimators. They check parameters, call the layers below, and store the result."""
