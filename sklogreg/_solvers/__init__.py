"""Methods that lower J, and the driver that runs them. `solve` is the way in, and `choose` picks the method.

To the driver, a method is a generator. It yields the starting point and then one `Iterate` for each iteration, for as
long as the driver asks. If it can go no further, it returns a `Verdict`.
"""
