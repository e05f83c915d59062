import threading
from contextlib import ExitStack

import pytest

from fa_ci.errors import InfrastructureError
from fa_ci.machine import gpu_locks
from tests.support.helpers import wait_for


def test_runs_take_different_gpus_or_wait_their_turn(nvidia):
    here, notes, third = nvidia(70_000, 80_000, 500), [], []

    def wait():
        with gpu_locks.take(here, 1, 60, notes.append) as taken:
            third.extend(taken)

    with ExitStack() as first, gpu_locks.take(here, 1, 60, notes.append) as (freest,):
        (other,) = first.enter_context(gpu_locks.take(here, 1, 60, notes.append))
        assert freest.index == 1
        assert other.index == 0
        assert notes == []
        with pytest.raises(InfrastructureError, match="other runs kept the GPUs"), gpu_locks.take(here, 1, 0.1, len):
            pass
        (waiter := threading.Thread(target=wait)).start()
        wait_for(lambda: notes, 30)
        first.close()
        waiter.join()
    assert third == [other]


def test_a_gpu_that_another_program_fills_is_refused(nvidia, monkeypatch):
    monkeypatch.setattr(gpu_locks, "GRACE_SECONDS", 0)
    with pytest.raises(InfrastructureError, match="another program fills GPU 0"), gpu_locks.take(nvidia(9), 1, 60, len):
        pass
