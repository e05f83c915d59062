"""Compares what an autotuner's configurations leave in memory."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from fa_ci.records import findings
from fa_ci.worker.device import storages
from fa_ci.worker.executors.source.programs import Array
from fa_ci.worker.sanitizer import poison, reporting
from fa_ci.worker.sanitizer.judging import Difference, Judge, Output
from fa_ci.worker.sanitizer.snapshots import Contents
from fa_ci.worker.sanitizer.suspects import SUSPECTS, Origin
from fa_ci.worker.tracebacks import places


def settings_of(config: Any) -> str:
    return " ".join(f"{name}={value}" for name, value in config.kwargs.items()) or "its default settings"


@dataclass
class _Group:
    """Configurations that agree, and what the first of them leaves."""

    contents: Contents
    configs: list[Any] = field(default_factory=list)


class Results:
    def __init__(
        self,
        kernel: Any,
        outputs: Mapping[int, Output],
        start: Contents,
        chosen: Any,
        first: Contents,
        run_exactly: Callable[[Any], Contents | None],
    ) -> None:
        self._kernel, self._outputs, self._start, self._run_exactly = kernel, outputs, start, run_exactly
        self._chosen, self._first = chosen, first
        self._groups = [_Group(first, [chosen])]
        self._exact: Contents | None = None
        self._judges: dict[int, Judge] = {}
        self._padding: list[tuple[int, str, Difference, Array]] = []

    def _judge(self, key: int) -> Judge:
        """The exact run is made only once two results differ in their bits."""
        if key not in self._judges:
            self._exact = self._exact or self._run_exactly(self._chosen) or self._first
            with storages.unseen():
                self._judges[key] = Judge(self._outputs[key], self._start[key], self._first[key], self._exact[key])
        return self._judges[key]

    def _differences(self, one: Contents, other: Contents, *, may_be_parts: bool = True) -> dict[int, Difference]:
        judges = {key: self._judge(key) for key in list(self._outputs) if one[key] is not other[key]}
        with storages.unseen():
            found = {
                key: judge.difference(one[key], other[key], may_be_parts=may_be_parts) for key, judge in judges.items()
            }
        return {key: each for key, each in found.items() if each}

    def add(self, config: Any, contents: Contents) -> None:
        differing = self._differences(contents, self._first)
        exact = self._run_exactly(config) if differing else None
        with storages.unseen():
            agrees = all(
                exact and self._judges[key].is_only_rounded_otherwise(contents[key], exact[key]) for key in differing
            )
            for key, judge in self._judges.items() if agrees else ():
                if contents[key] is not self._first[key] and (
                    padding := judge.padding(contents[key], self._first[key])
                ):
                    self._padding.append((key, self._sentence(config, self._chosen, padding[0]), *padding))
        if agrees:
            self._groups[0].configs.append(config)
        elif group := next((each for each in self._groups[1:] if not self._differences(contents, each.contents)), None):
            group.configs.append(config)
        else:
            self._groups.append(_Group(contents, [config]))

    def judge_repetition(self, twice: Contents) -> None:
        for found in self._differences(self._first, twice, may_be_parts=False).values():
            message = (
                f"It updates {found.argument} in place, and tuning runs it many times on the same tensors. "
                f"{found.element} is {found.first} after one run, and {found.second} after two."
            )
            self._report(findings.AUTOTUNE_IN_PLACE, found.argument, message)

    def judge_agreement(self) -> None:
        """Blame the minority. In a tie the first is right, because the package's own test has seen its result."""
        majority = max(self._groups, key=lambda each: len(each.configs))
        for group in (each for each in self._groups if each is not majority):
            config, *alike = group.configs
            for found in self._differences(group.contents, majority.contents).values():
                message = self._sentence(config, majority.configs[0], found)
                if alike:
                    message += f" {'; '.join(map(settings_of, alike[:3]))} give the same as the first."
                parts = list(dict.fromkeys(map(settings_of, group.configs)))
                self._report(findings.AUTOTUNE_MISMATCH, found.argument, message, parts=parts, measures=found.measures)

    def poison_padding(self, reachable: Mapping[int, Any]) -> None:
        """A larger tile also fills padding that a smaller one leaves alone.

        That is sound only if the package cuts it off. So it gets the unwritten memory, which is then followed.
        """
        for key, sentence, found, elements in self._padding:
            poison.put(reachable[key], elements, self._outputs[key].dtype.itemsize)
            place = places.of_definition(self._kernel)
            origin = Origin(self._kernel.__name__, place, found.argument, sentence, findings.AUTOTUNE_MISMATCH)
            SUSPECTS.add(reachable[key], origin, "They are no padding that the package cuts off.")

    def _sentence(self, config: Any, usual: Any, found: Difference) -> str:
        return (
            f"With {settings_of(config)} it leaves {found.first} in {found.element}, and with {settings_of(usual)} "
            f"{found.second}. {found.count:,} elements differ."
        )

    def _report(self, kind: findings.Kind, argument: str, message: str, **evidence: Any) -> None:
        place = places.of_definition(self._kernel)
        reporting.report(kind, self._kernel.__name__, place, message, argument=argument, **evidence)
