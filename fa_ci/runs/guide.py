"""What helps a run to choose its tests: its budget, the change, the source, and what earlier runs saw."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from fa_ci.analysis import definitions, reach
from fa_ci.analysis.impact import Impact
from fa_ci.analysis.uses import Uses
from fa_ci.records.result import Reach
from fa_ci.records.selection import Focus, Selection, is_one_file
from fa_ci.runs.budget import Budget
from fa_ci.sources import kernels
from fa_ci.sources.changes import Changes


@dataclass
class Guide:
    root: Path = field(default_factory=Path)
    files: Sequence[Path] = ()
    module: str | None = None
    budget: Budget = field(default_factory=Budget)
    changes: Changes | None = None
    leaves_out_the_rest: bool = False  # else the changes are only uncommitted edits
    earlier: Sequence[Reach] = ()
    _digests: dict[str, str] = field(default_factory=dict)

    @cached_property
    def impact(self) -> Impact:
        trees = {file: definitions.parse(self._read(file)) for file in self._python_files}
        impact = Impact(
            Uses({file: definitions.of_a_file(file, tree) if tree else None for file, tree in trees.items()})
        )
        for file, before in self.changes.files.items() if self.changes else ():
            impact.add(file, before)
        return impact

    @cached_property
    def focus(self) -> Focus | None:
        has_edited_python = self.changes and any(file.endswith(".py") for file in self.changes.files)
        if not (self.leaves_out_the_rest or has_edited_python):
            return None
        focus = self.impact.focus(leaves_out_the_rest=self.leaves_out_the_rest)
        return replace(focus, helpers=[each for each in focus.kernels if each not in self._defined_kernels])

    @property
    def has_nothing_to_check(self) -> bool:
        return bool(self.focus and self.focus.leaves_out_the_rest and not self.impact.changed)

    @cached_property
    def record(self) -> list[Reach]:
        """Return what earlier runs saw. What has been seen of a file that has changed since is no longer current."""
        return reach.checked_against(self.earlier, self.digest_of)

    def selection(self, suite: str, command: str, ends_at: float | None, record: Sequence[Reach]) -> Selection | None:
        """Return None if the run has no reason to choose."""
        if ends_at is None and not self.leaves_out_the_rest:
            return None
        return Selection(
            ends_at=ends_at,
            budget=self.budget.seconds or 0.0,
            calls=max(command.split().count("pytest"), 1),
            seed=self._seed,
            focus=self.focus,
            named_kernels=self._named_kernels,
            reach=[each for each in record if each.suite == suite],
        )

    def digest_of(self, file: str) -> str:
        """Return nothing for a file that is not in the source, such as a library's."""
        if file not in self._digests:
            alike = [each for each in self._by_file_name.get(file.rpartition("/")[2], ()) if is_one_file(each, file)]
            self._digests[file] = " ".join(reach.digest(self._read(each)) for each in alike)
        return self._digests[file]

    @cached_property
    def _seed(self) -> str:
        """The order moves on with the record, and with the code where there is no record."""
        size = sum(len(self._read(file)) for file in self._python_files)
        return f"{reach.next_turn(self.earlier)} {size}"

    @cached_property
    def _named_kernels(self) -> dict[str, dict[str, float]]:
        return self.impact.named_kernels(self._defined_kernels.union(self.focus.kernels if self.focus else ()))

    @cached_property
    def _defined_kernels(self) -> set[str]:
        return {each.kernel for each in kernels.defined_in(self.root, self.module)}

    @cached_property
    def _python_files(self) -> list[str]:
        return [each.as_posix() for each in self.files if each.suffix == ".py" and (self.root / each).is_file()]

    @cached_property
    def _by_file_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for file in self._python_files:
            found.setdefault(file.rpartition("/")[2], []).append(file)
        return found

    def _read(self, file: str) -> bytes:
        return (self.root / file).read_bytes()
