"""One container as a session. It lives only as long as fa-ci holds the input of its `podman run`."""

import codecs
import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable

from fa_ci.engines.containers.runtime import CACHE_LABEL, HAND_BACK_SECONDS, LABEL, MAIN, OWNER_LABEL, ContainerSpec
from fa_ci.engines.in_images import as_mount, as_script
from fa_ci.engines.podman import program
from fa_ci.errors import InfrastructureError
from fa_ci.execution.commands import Command, Outcome
from fa_ci.store import clean_up_process
from fa_ci.store.cache import SCRATCH, Cache
from fa_ci.store.leases import Stamp


def arguments(spec: ContainerSpec) -> list[str]:
    """Return what follows `podman run` or `podman create`."""
    mounts = [
        f"--mount={as_mount(folder, inside, is_writable=inside in spec.writable)}"
        for inside, folder in {**spec.readable, **spec.writable}.items()
    ]
    return [
        *("--rm", "--interactive", "--pull=never", "--user=0", "--http-proxy=false", f"--label={LABEL}=container"),
        "--pids-limit=-1",  # a parallel build needs more than the default
        "--security-opt=label=disable",  # SELinux would deny the mounts, unless their labels were changed for good
        *spec.options,
        *mounts,
        *("--entrypoint=sh", spec.image, "-c", MAIN, "sh", *spec.writable),
    ]


def remove_orphans(cache: Cache) -> None:
    """Remove the containers of killed runs that were created and never started, or whose `podman run` was killed."""
    for each in program.ask("list the containers", "ps", "--all", f"--filter=label={CACHE_LABEL}={cache.identity}"):
        owner = Stamp(cache.root, SCRATCH, each["Labels"].get(OWNER_LABEL, ""))
        with owner.alone() as is_free:
            if is_free or not owner.file.exists():
                if each["State"] == "running":
                    with contextlib.suppress(InfrastructureError):
                        program.attempt("wait", each["Id"], seconds=10)
                program.attempt("rm", "--force", "--time=0", each["Id"])


class Container:
    def __init__(self, spec: ContainerSpec, cache: Cache) -> None:
        self._spec = spec
        self._cache = cache
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> "Container":
        with contextlib.ExitStack() as cleanup:
            owner = cleanup.enter_context(self._cache.scratch()).name
            clean_up_process.include_engine(self._cache.root, "podman")
            self._name = f"fa-ci-{owner}"
            labels = [f"--label={CACHE_LABEL}={self._cache.identity}", f"--label={OWNER_LABEL}={owner}"]
            errors = cleanup.enter_context(tempfile.TemporaryFile("w+"))
            self._main = subprocess.Popen(
                [*program.PODMAN, "run", f"--name={self._name}", *labels, *arguments(self._spec)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                start_new_session=True,
            )
            cleanup.callback(self._end)
            assert self._main.stdout
            if self._main.stdout.readline() != b"ready\n":
                self._main.wait()
                errors.seek(0)
                raise program.refusal("start a container", errors.read())
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def run(self, command: Command, output: Callable[[str], None]) -> Outcome:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        process = subprocess.Popen(
            [*self._exec(), "sh"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        assert process.stdin and process.stdout
        with process.stdout:  # after an error this does not wait: the command ends with its container
            with contextlib.suppress(BrokenPipeError), process.stdin:
                process.stdin.write(os.fsencode(as_script(command, self._spec.variables, has_input=False)))
            while chunk := os.read(process.stdout.fileno(), 1 << 16):
                output(decoder.decode(chunk))
        output(decoder.decode(b"", final=True))
        code = process.wait()
        if code and not self._is_running():
            raise InfrastructureError("the container stopped in mid-run. Did something remove it?")
        return Outcome(code)

    def interact(self, command: Command) -> int:
        terminal = ["--tty"] if sys.stdin.isatty() and sys.stdout.isatty() else []
        return subprocess.call(
            [*self._exec(*terminal), "sh", "-c", as_script(command, self._spec.variables, has_input=True)]
        )

    def _exec(self, *options: str) -> list[str]:
        return [*program.PODMAN, "exec", "--interactive", *options, f"--user={self._spec.user}", self._name]

    def _is_running(self) -> bool:
        return program.attempt("inspect", "--format={{.State.Running}}", self._name).stdout.strip() == "true"

    def _end(self) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._main.communicate(timeout=HAND_BACK_SECONDS)
        if self._main.returncode != 0:
            program.attempt("rm", "--force", "--time=0", self._name)
