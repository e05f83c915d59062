"""Measures a failure, so that an excuse for it can tell a worse one.

operands      the values that a failed check has compared
watching      comparisons whose operands are gone by the time that the test fails
failures      all of this for one exception
"""
