"""Runs a project's tests on inputs that their authors did not list. It needs no reference of its own.

explorer    shares the time among the test functions, and gives a pool its jobs
variations  proposes other values of a test's parameters, by the `relations` that its listed rows keep
parameters  runs a test on such values, and judges what comes of it
calls       finds the calls that a test makes into the package
layouts     repeats such a call with its tensors in other `arrangements`, and compares the results
trials      what both kinds of variation share
repeating   pytest's option that runs one variation again
"""
