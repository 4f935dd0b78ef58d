"""Inner loops for Numba. Each does in one sweep what a few NumPy calls beside its caller do.

Only `passes.compiled` imports them. A `block`'s rows or columns are contiguous.
"""
