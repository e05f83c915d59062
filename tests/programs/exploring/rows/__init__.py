from rows.kernels import Scale, apply, row_sums  # noqa: F401
