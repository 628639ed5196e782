"""The loops that numba makes measurably quicker than `plain`. Only these modules import numba.

Kernels allocate nothing and check no bounds: their callers supply every buffer. They share these conventions.

- ``X`` is a contiguous array in C or Fortran order, or the CSR triple ``(data, indices, indptr)``.
- ``shift`` is the centre and then four zeros, or for CSR may be empty. It is subtracted as each value is read.
- ``W`` holds one row for each column of ``X`` and then the intercept. It is a vector for two classes. For
  more it is a matrix, padded with zeros to a multiple of four classes.
- ``Z`` is scratch space for the scores of one tile of rows, padded like ``W``, with a multiple of four rows.
- An empty ``weight`` means that every row counts once.
"""
