"""The environment variables that tell the worker what to do."""

import os

EVENTS_VARIABLE = "FA_CI_EVENTS"  # the file to append to
WORKER_VARIABLE = "FA_CI_WORKER"  # the folder that holds the worker's source
EMULATION_VARIABLE = "FA_CI_EMULATION"  # a `records.targets.Emulation`
VENDOR_VARIABLE = "FA_CI_VENDOR"  # for an emulated install: the vendor, and after a space its version
GPU_VARIABLE = "FA_CI_GPU"  # a `records.targets.Target`, for a real GPU
EMULATED_VARIABLE = "FA_CI_EMULATED"  # for packages: it is 1 while their kernels run on the CPU
EXECUTOR_CACHE_VARIABLE = "FA_CI_EXECUTOR_CACHE"  # the folder for the executors' libraries and programs
LLVMLITE_VARIABLE = "FA_CI_LLVMLITE"  # the folder that holds llvmlite, where compiled code is to run
SUITE_VARIABLE = "FA_CI_SUITE"  # the file that holds a `records.suites.SuiteOrders`
ADAPTER_VARIABLE = "FA_CI_ADAPTER"  # the file of the package's own calling convention
TEST_VARIABLE = "FA_CI_TEST"  # the id of the running test
GPU_LOGS_VARIABLE = "FA_CI_GPU_LOGS"  # the folder that compute-sanitizer writes to
HIDDEN_VARIABLE = "FA_CI_HIDDEN"  # the arguments of `worker.startup.checkouts.hide`, as JSON
GAP_LOG_VARIABLE = "FA_CI_GAP_LOG"  # the file in which a test's processes note what emulation refuses

AT_THE_START = dict(os.environ)


def value_of(name: str) -> str | None:
    """A test can clear the environment of its own process, and must not switch the worker off by that."""
    return os.environ.get(name, AT_THE_START.get(name))
