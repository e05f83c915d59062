"""Finds the faults of Triton's compiler, by running the code that it generates for an AMD GPU beside the source.

checking     decides which launches are checked, and checks them
comparing    runs a sample of a launch's programs in both ways, and judges the two results
avoiding     looks for a setting with which a fault is gone, among the back end's `options` first
telling      words a fault
reproducing  writes a script that shows it with Triton alone
"""
