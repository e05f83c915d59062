"""Runs kernels on the CPU, and gives the answers that the target GPU would.

source    takes Triton's first IR, and runs it on tile operations written in C
compiled  takes the LLVM IR that Triton generates for an AMD GPU, and runs it with a fibre for each work-item
caching   keeps programs from one process to the next
building  compiles an executor's C once for each machine
memory    the tensors that a launch can reach
reports   what a launch has done, as plain facts that the sanitizer words
"""
