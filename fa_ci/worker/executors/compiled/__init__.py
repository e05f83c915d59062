"""Runs the LLVM IR that Triton hands to LLVM's back end for an AMD GPU. So it sees what Triton's own passes have done.

syntax       reads the IR's text into functions, blocks and instructions, with `literals` and `locations`
translation  makes a module for the host of it, in which every access and intrinsic calls a stand-in
flow         orders the blocks, and finds where lanes must keep step and where a wave waits for shared memory
stand_ins    the table of operations, with the rows of `accesses`, `moves`, `numbers` and `matrices`
bodies       what such a row gives; `elements` names the types that some of them read
bfloats      takes bf16 out of the module
programs     what a translation leaves, once it is compiled
running      runs a program on the runtime in `native`, through `apart`
helper       the process that holds llvmlite and the runtime, so that a crash or a hang there costs one launch
"""
