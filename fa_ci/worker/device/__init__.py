"""The stand-in GPU that torch sees.

cuda           what `torch.cuda` answers
tensors        what tensors say of their device; installs all the rest
mode           sees every call of torch, and runs it on the CPU
host_memory    which tensors are the host's, by their `storages`
placing        where the result of a call would be
refusing       what a GPU machine would raise
operators      a custom operator's kernel for CUDA
extensions     compiled GPU code, which cannot run
cpu_fallbacks  what torch has in half precision on a GPU alone, as `half_products` does for matrices
"""
