# With no GPU, a kernel may be given the CPU's tensors.
ENV TRITON_INTERPRET=1
