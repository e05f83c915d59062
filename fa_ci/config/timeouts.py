"""How long each stage may take, in seconds."""

from fa_ci.config.fields import Model, Seconds

_HOUR = 3600


class Timeouts(Model):
    image: Seconds = 6 * _HOUR
    install: Seconds = 6 * _HOUR
    queue: Seconds = 6 * _HOUR  # the wait for a GPU, which counts towards no stage
    verify: Seconds = _HOUR / 4
    compile: Seconds = 2 * _HOUR
    test: Seconds = 12 * _HOUR
    bench: Seconds = 12 * _HOUR
