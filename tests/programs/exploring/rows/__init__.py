from rows.kernels import Scale, row_sums  # noqa: F401
