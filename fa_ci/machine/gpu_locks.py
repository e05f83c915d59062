"""One run at a time on a GPU, among all users and caches of a machine."""

import fcntl
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from fa_ci.errors import InfrastructureError, Late
from fa_ci.execution import deadlines
from fa_ci.machine import gpus
from fa_ci.machine.gpus import Gpu

FOLDER_VARIABLE = "FA_CI_GPU_LOCKS"
LEAST_FREE = 0.25  # of its memory
GRACE_SECONDS = 15.0  # a process that has ended takes a while to give its memory back
_POLL_SECONDS = 0.5


@contextmanager
def take(
    candidates: Sequence[Gpu], count: int, seconds: float, on_wait: Callable[[str], None]
) -> Iterator[tuple[Gpu, ...]]:
    """Lock `count` GPUs that no other run has and no other program fills, and wait for them if need be."""
    if count > len(candidates):
        raise InfrastructureError(f"the package asks for {count} GPUs, and this machine shows {len(candidates)}.")
    with ExitStack() as locks:
        try:
            with deadlines.within(seconds):
                taken = _wait(candidates, count, locks, on_wait)
        except Late as late:
            raise InfrastructureError(f"other runs kept the GPUs for {late.span}. Raise `timeouts.queue`.") from None
        yield taken


def is_filled(memory: tuple[int, int] | None) -> bool:
    return memory is not None and memory[0] < LEAST_FREE * memory[1]


def _wait(candidates: Sequence[Gpu], count: int, kept: ExitStack, on_wait: Callable[[str], None]) -> tuple[Gpu, ...]:
    patience, told = time.monotonic() + GRACE_SECONDS, False
    while True:
        with ExitStack() as trial:  # all or none, so that two runs never wait for each other
            locks = {gpu: trial.enter_context(ExitStack()) for gpu in candidates}
            free = [gpu for gpu in candidates if try_lock(gpu, locks[gpu])]
            memory = gpus.memory(free)
            usable = [gpu for gpu in free if not is_filled(memory.get(gpu))]
            if len(usable) >= count:
                chosen = sorted(usable, key=lambda gpu: -memory.get(gpu, (0, 0))[0])[:count]
                for gpu in chosen:
                    kept.enter_context(locks[gpu].pop_all())
                return tuple(chosen)
        if len(free) < len(candidates):
            patience = time.monotonic() + GRACE_SECONDS
        elif time.monotonic() > patience:
            gpu = next(gpu for gpu in free if gpu not in usable)
            raise InfrastructureError(
                f"another program fills GPU {gpu.index}: {memory[gpu][0] >> 20:,} of {memory[gpu][1] >> 20:,} MiB "
                "are free. End it, or choose another GPU with CUDA_VISIBLE_DEVICES."
            )
        if not told:
            on_wait("Waiting for a GPU that is in use")
            told = True
        time.sleep(_POLL_SECONDS)


def try_lock(gpu: Gpu, stack: ExitStack) -> bool:
    file = Path(os.environ.get(FOLDER_VARIABLE) or "/tmp", f"fa-ci-{gpu.identity}.lock")
    with suppress(FileExistsError):  # apart, since Linux refuses O_CREAT on another user's file in /tmp
        created = os.open(file, os.O_RDONLY | os.O_CREAT | os.O_EXCL)
        os.fchmod(created, 0o444)
        os.close(created)
    descriptor = os.open(file, os.O_RDONLY | os.O_NOFOLLOW)
    stack.callback(os.close, descriptor)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
