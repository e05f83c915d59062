"""Runs a kernel from the IR that Triton's front end makes of its source, before any pass has changed that.

front_end    asks Triton for the IR; it holds all that this folder knows of Triton's private interfaces
ir           reads the IR's text
translation  turns it into a program, by walking it (`walker`) with a table of `operations`
tiles        a tile as lanes and strides; `pointers` and `numbers` build Triton's types on that
ptx          translates inline assembly, and `libdevice` computes the functions that C's library lacks
code         collects instructions; `variables` carries tiles round loops, and `assembling` gives them lanes
programs     what a translation leaves: instructions and tables, with nothing of Triton in them
doubts       the operations that only Triton's compiler can accept or refuse
indices      follows 32-bit indices and their strides to the pointers that they are added to
running      runs a program on the machine in `native`, through `interface`
"""
