"""A folder for each compiler whose kernels fa-ci can see without running them."""
