"""Newton-type methods for a penalty with an L1 term."""
