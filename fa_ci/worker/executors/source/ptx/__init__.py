"""Inline PTX, translated into the machine's elementwise operations.

syntax      cuts the text into statements
statements  runs each by its row in a table
registers   holds what they compute
floats      the instructions on floats; `integers` has those on integers and bits, and `converting` has `cvt`
"""
