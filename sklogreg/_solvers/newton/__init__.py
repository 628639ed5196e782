"""Newton-type methods, with the loop, the test of convergence and the renewal policy that they all share."""
