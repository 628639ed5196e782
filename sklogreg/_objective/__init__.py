"""J, its penalty and its curvature, as sums over blocks of rows."""
