"""Has Triton's real compiler generate a kernel's code for an AMD GPU, and makes a program of it for the host."""

from __future__ import annotations

import functools
import os
import pickle
import tempfile
from collections.abc import Iterable, Mapping
from typing import Any

from fa_ci.records.targets import Target
from fa_ci.records.text import clip
from fa_ci.worker import isolation
from fa_ci.worker.executors import caching
from fa_ci.worker.executors.building import BuildError
from fa_ci.worker.executors.compiled import apart, programs
from fa_ci.worker.executors.compiled.programs import Generated, Program
from fa_ci.worker.launches.specialising import Specialisation
from fa_ci.worker.tracebacks.places import Place


class UntranslatableError(Exception):
    """fa-ci cannot make a program of what Triton has generated. That is a gap of its own."""


@functools.lru_cache(maxsize=256)
def program_of(specialisation: Specialisation) -> Program:
    """Raise `isolation.CompileError` if Triton's compiler fails."""
    return program_with(specialisation, {})


def program_with(specialisation: Specialisation, options: Mapping[str, Any]) -> Program:
    """`options` change what the compiler is told."""
    source, target = specialisation.source, specialisation.target
    assert target
    assert target.instruction_set
    told = specialisation.options | dict(options)

    def build() -> Program:
        generated = _generate(specialisation, told)
        if generated.shared_bytes > target.shared_bytes:
            return Program.that_does_not_fit(generated)
        return _for_the_host(generated, target, specialisation)

    conditions = ("compiled", target, sorted(told.items()), _alignments(source), apart.runtime().name)
    return caching.program_for(source, conditions, build)


def _alignments(source: Any) -> str:
    """Return what Triton's JIT has derived from the arguments. Up to 3.2 that is an object, and later a dict."""
    return str(source.attrs.hash() if hasattr(source.attrs, "hash") else sorted(source.attrs.items()))


def _generate(specialisation: Specialisation, options: Mapping[str, Any]) -> Generated:
    with tempfile.TemporaryFile() as answer:

        def compile_in_the_child() -> None:
            kernel = specialisation.compile_for_real(options)
            facts = kernel.metadata
            pickle.dump(Generated(kernel.asm["llir"], facts.num_warps, facts.target.warp_size, facts.shared), answer)
            answer.flush()

        if error := isolation.error_of(compile_in_the_child):
            raise error
        answer.seek(0)
        generated: Generated = pickle.load(answer)
    return generated


def _for_the_host(generated: Generated, target: Target, specialisation: Specialisation) -> Program:
    files = {place.file for place in specialisation.program(is_exact=False).places if place}

    def choose_place(lines: Iterable[tuple[str, int]]) -> Place | None:
        """Triton's cache can have the code of another copy of the package, so only the ends of paths are compared."""
        for path, line in lines:
            namesakes = [each for each in files if os.path.basename(each) == os.path.basename(path)]
            if line > 0 and namesakes and (path in files or "/triton/language/" not in path):
                return Place(max(namesakes, key=lambda each: _parts_in_common(each, path)), line)
        return None

    try:
        return programs.build(generated, str(target.instruction_set), choose_place)
    except (ValueError, OSError, BuildError, apart.HelperError) as error:
        raise UntranslatableError(f"LLVM IR that cannot be compiled for the host ({clip(str(error), 300)})") from error


def _parts_in_common(one: str, other: str) -> int:
    return sum(ours == theirs for ours, theirs in zip(one.split("/")[::-1], other.split("/")[::-1], strict=False))
