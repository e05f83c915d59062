"""Runs pytest's tests in forks of the process that has collected them, so that imports are paid for once.

foreman       hands out the tests, and passes their reports on to pytest
order         which test is worth running next; `rows` orders those of one parametrised function
own_order     the same where there is no budget and no change
early_end     tells when a change has failed enough tests
second_tries  runs each failure again, alone, and clears those that the pool itself has caused
workers       starts, watches and stops the forks
watch         tells a slow test from a hang
serving       the life of a fork
internals     all that this folder knows of pytest's private parts
"""
