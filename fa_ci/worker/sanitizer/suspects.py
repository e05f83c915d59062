"""Decides whether what a kernel has computed from unwritten memory reaches a result.

Storing such a value is no fault yet, because it may be padding that is cut off later. So the store writes poison, and
its tensor becomes a suspect. It has reached a result if the program looks at the poison, or at a NaN that torch has
made of it. It has too if nothing uses the tensor any more, since the tensor then is the result.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from fa_ci.records import findings
from fa_ci.worker.device import storages
from fa_ci.worker.sanitizer import reporting
from fa_ci.worker.tracebacks.places import Place


@dataclass(frozen=True)
class Origin:
    """The load that first met the unwritten memory."""

    kernel: str
    place: Place | None
    argument: str
    sentence: str
    kind: findings.Kind = findings.UNINITIALIZED

    def report(self, consequence: str) -> None:
        message = f"{self.sentence} {consequence}"
        reporting.report(self.kind, self.kernel, self.place, message, argument=self.argument)


@dataclass
class Suspect:
    origin: Origin
    consequence: str  # such as the element that got the value, and the line that stored it
    is_used_by_torch: bool = False
    is_accounted_for: bool = False  # a kernel has taken it on, or torch has made a clean result of it
    is_reported: bool = False

    def confirm(self) -> None:
        if not self.is_reported:
            self.is_reported = True
            self.origin.report(self.consequence)


@dataclass
class Suspects:
    by_storage: storages.Table[Suspect] = field(default_factory=storages.Table)
    all: list[Suspect] = field(default_factory=list)  # of the running test

    def add(self, storage: Any, origin: Origin, consequence: str) -> Suspect:
        earlier = self.by_storage.get(storage)
        if earlier and earlier.origin.place == origin.place and not earlier.is_reported:
            earlier.is_accounted_for = False
            return earlier
        self.all.append(Suspect(origin, consequence))
        self.by_storage.put(storage, self.all[-1])
        return self.all[-1]

    def note_a_look(self, *, has_nan: bool) -> None:
        """The program has looked at a tensor that torch may have computed from suspects."""
        for suspect in self.all:
            if suspect.is_used_by_torch and has_nan:
                suspect.confirm()
            suspect.is_accounted_for |= suspect.is_used_by_torch

    def set_aside(self) -> Suspects:
        """Go on with none, until `take_up` is given what this returns."""
        earlier = Suspects(self.by_storage, self.all)
        self.by_storage, self.all = storages.Table(), []
        return earlier

    def take_up(self, earlier: Suspects) -> None:
        self.by_storage, self.all = earlier.by_storage, earlier.all

    def settle(self) -> None:
        for suspect in self.all:
            if not suspect.is_accounted_for:
                suspect.confirm()
        self.all.clear()


SUSPECTS = Suspects()
