"""Runs a kernel from the IR that Triton's front end makes of its source, before any pass has changed that.

front_end    asks Triton for the IR; it holds all that this folder knows of Triton's private interfaces
ir           reads the IR's text
translation  turns it into a program, by walking it (`walker`) with a table of `operations`
tiles        a tile as lanes and strides; `pointers` and `numbers` build Triton's types on that
code         collects instructions, and `assembling` gives their tiles lanes
indices      follows 32-bit indices and their strides to the pointers that they are added to
caching      keeps programs from one process to the next
running      runs a program on the machine in `native`, through `interface`
"""
