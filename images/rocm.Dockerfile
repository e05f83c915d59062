# Triton up to 3.4 links with ROCm's ld.lld, and packages look for hipcc and rocminfo.
# Where ROCm comes as Python wheels there is no such folder, and its programs are on the base image's PATH.
ENV PATH=$PATH:/opt/rocm/bin:/opt/rocm/llvm/bin
