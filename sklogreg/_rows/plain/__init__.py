"""Every formula in whole-array operations. Small data runs on these, and the kernels are tested against them."""
