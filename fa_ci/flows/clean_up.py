"""`python -m fa_ci.flows.clean_up [ENGINE...]`: removes what a fa-ci that was killed has left."""

import sys
import time
from contextlib import suppress

from fa_ci.engines.base import engine_class
from fa_ci.errors import InfrastructureError
from fa_ci.store.cache import Cache

_SETTLE_SECONDS = 1.5  # for commands to die, and for an engine to carry out a last request


def clean_up(engines: list[str]) -> None:
    time.sleep(_SETTLE_SECONDS)
    cache = Cache()
    for name in engines:
        with suppress(InfrastructureError):
            engine_class(name).remove_leftovers(cache)
    cache.sweep()


if __name__ == "__main__":
    clean_up(sys.argv[1:])
