"""Commands in an image, each in an `apptainer exec` of its own that ends when fa-ci does."""

import os
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fa_ci.engines.in_images import as_mount, as_script
from fa_ci.errors import InfrastructureError
from fa_ci.execution.commands import Command, Outcome
from fa_ci.execution.host_session import HostSession
from fa_ci.machine.gpus import Gpu

_GPU_FLAGS = {"cuda": "--nv", "rocm": "--rocm"}
# `--rocm` also puts the host's ROCm libraries first, where they would replace the image's.
_WITHOUT_THE_HOSTS_ROCM = (
    'export LD_LIBRARY_PATH="${LD_LIBRARY_PATH%/.singularity.d/libs}"; LD_LIBRARY_PATH=${LD_LIBRARY_PATH%:}\n'
)


@dataclass(frozen=True, kw_only=True)
class ApptainerSession:
    host: HostSession
    image: Path
    home: Path  # a scratch folder, which holds the container's /tmp and its home
    writable: Sequence[Path]
    readable: Mapping[str, Path]
    variables: Mapping[str, str]
    gpus: Sequence[Gpu] = ()

    def options(self) -> list[str]:
        found = ["--containall", f"--workdir={self.home}", "--no-mount=cwd", "--pwd=/", "--bind=/dev/shm"]
        if os.geteuid() == 0:  # root in a container or a VM can lack a capability that Apptainer would ask for
            found.append("--userns")
        if self.gpus:
            found.append(_GPU_FLAGS[self.gpus[0].vendor])
        mounts = [as_mount(path, inside, is_writable=False) for inside, path in self.readable.items()]
        mounts += [as_mount(folder, str(folder), is_writable=True) for folder in (*self.writable, self.home)]
        return found + [f"--mount={mount}" for mount in mounts]

    def run(self, command: Command, output: Callable[[str], None]) -> Outcome:
        said: list[str] = []

        def keep_the_last(text: str) -> None:
            said[:] = [*said[-3:], text]
            output(text)

        script = self._write(command, has_input=False)
        outcome = self.host.run(self._outside(script), keep_the_last)
        if script.exists():  # it removes itself as it starts
            script.unlink()
            raise InfrastructureError(f"Apptainer could not start {self.image}: {''.join(said).strip()[-500:]}")
        return outcome

    def interact(self, command: Command) -> int:
        return self.host.interact(self._outside(self._write(command, has_input=True)))

    def _write(self, command: Command, *, has_input: bool) -> Path:
        """Apptainer would expand what the values of its own `--env` hold."""
        script = self.home / f"{uuid.uuid4().hex}.sh"
        text = 'rm -- "$0"\n'
        if self.gpus and self.gpus[0].vendor == "rocm":
            text += _WITHOUT_THE_HOSTS_ROCM
        script.write_bytes(os.fsencode(text + as_script(command, self.variables, has_input=has_input)))
        return script

    def _outside(self, script: Path) -> Command:
        return Command(
            ["apptainer", "--silent", "exec", *self.options(), str(self.image), "sh", str(script)], Path("/")
        )
