"""What every engine needs that runs commands in the platform's image."""

import csv
import grp
import io
import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from fa_ci.config.platforms import Platform
from fa_ci.engines.base import Purpose
from fa_ci.environments import triton_wheels
from fa_ci.environments.layered import Layered
from fa_ci.environments.layers import Installer
from fa_ci.environments.python_env import PlatformEnv, PyEnv
from fa_ci.errors import UsageError
from fa_ci.execution.commands import Command, Session
from fa_ci.machine.gpus import Gpu, showing_only
from fa_ci.records.survey import Survey
from fa_ci.sources import git
from fa_ci.store.cache import digest

ROOM_FOR_IMAGES = 80 << 30  # a vendor's takes tens of gigabytes
PIN_FILE = "pin.json"  # beside the Python environment of an image that fa-ci has built
_NVIDIAS_ENTRY_POINT = "/opt/nvidia/nvidia_entrypoint.sh"


def describe(platform: Platform) -> Iterator[str]:
    yield f"base image: {platform.image}"
    yield f"Triton: {platform.triton.in_full}"


def variables(platform: Platform, gpus: Sequence[Gpu]) -> dict[str, str]:
    # The checkouts belong to the caller, who need not be the container's user.
    found = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "safe.directory", "GIT_CONFIG_VALUE_0": "*"}
    if gpus:
        found |= platform.container.env
    if gpus and platform.container.privileged:  # it has every device node, even those that fa-ci cannot see
        found |= showing_only(gpus, by_uuid=True)
    elif gpus and platform.vendor == "rocm":  # it has only their own render nodes, and counts among those
        found |= showing_only([replace(gpu, index=position) for position, gpu in enumerate(gpus)])
    return found


def group_ids(devices: Sequence[str], names: Sequence[str]) -> list[str]:
    """Return the groups as numbers.

    A name is looked up in the image, where it can be missing or stand for another group.
    """
    nodes = [node for device in map(Path, devices) for node in (device.iterdir() if device.is_dir() else [device])]
    ids = {node.stat().st_gid for node in nodes if node.is_char_device()} - {0}
    known = {group.gr_name: group.gr_gid for group in grp.getgrall()}
    ids |= {int(name) if name.isdigit() else known[name] for name in names if name.isdigit() or name in known}
    return [str(number) for number in sorted(ids)]


def start_as_its_entry_point_would(session: Session, gpus: Sequence[Gpu]) -> None:
    """NVIDIA's links the libraries by which a new CUDA runs on an older driver. If that fails, verify says so."""
    if gpus and gpus[0].vendor == "cuda":
        script = f"if [ -x {_NVIDIAS_ENTRY_POINT} ]; then {_NVIDIAS_ENTRY_POINT} true; fi"
        session.run(Command(["sh", "-c", script], Path("/")), lambda text: None)


def as_script(command: Command, shared: Mapping[str, str], *, has_input: bool) -> str:
    """Put a command into words for `sh`, so that no value shows in a command line or reaches the engine's own tool."""
    lines = [f"export {shlex.quote(f'{name}={value}')}" for name, value in {**shared, **command.env}.items()]
    lines.append(f"cd {shlex.quote(str(command.cwd))} || exit")
    lines.append(f"exec {shlex.join(command.argv)}{'' if has_input else ' </dev/null'}")
    return "\n".join(lines) + "\n"


def as_mount(source: Path, inside: str, *, is_writable: bool) -> str:
    """Return the value of `--mount`. It is a row of CSV, so a path can hold a comma."""
    row = io.StringIO()
    fields = ["type=bind", f"source={source}", f"destination={inside}"]
    csv.writer(row, lineterminator="").writerow(fields if is_writable else [*fields, "ro"])
    return row.getvalue()


def find_python(installer: Installer, image: str) -> Survey:
    found = installer.survey("python", {}) or installer.survey("python3", {})
    if found is None:
        raise UsageError(f"{image} has no Python 3.10 or later on its PATH. Choose another `image`.")
    return found


def pin_of(platform: Platform) -> str:
    return digest(platform.vendor, platform.triton.release, platform.requires)


def has_the_pin(platform: Platform, pin: str | None, commit: str | None) -> bool:
    """Say whether an image that records this pin and this commit was built for the platform."""
    pinned = platform.triton.commit or ""
    is_another_commit = git.FULL_ID.fullmatch(pinned) and pinned != commit  # a branch can have moved since
    return pin == pin_of(platform) and not is_another_commit


def environment(installer: Installer, purpose: Purpose, image: str, identity: str) -> PlatformEnv:
    """Provide the pin in an image that cannot be rebuilt: it has it already, or gets it as a layer in the cache."""
    platform, found = purpose.platform, find_python(installer, image)
    recorded: list[str] = []
    read = Command(["cat", str(Path(found.executable).parent / "../.." / PIN_FILE)], installer.scratch)
    record = {} if installer.session.run(read, recorded.append).code else json.loads("".join(recorded))
    if has_the_pin(platform, record.get("pin"), record.get("commit")):
        env = PyEnv(digest(identity, found.fingerprint), found.executable, found.path)
        return PlatformEnv(env=env, survey=found, image_id=image, image_tag=image, triton_commit=record["commit"])
    if purpose.image and record:
        raise UsageError(f"{image} was built for another Triton pin than that of {purpose.platform_name}.")
    pin = platform.triton
    if pin.is_images_own and not found.triton:
        raise UsageError(f"{purpose.platform_name} uses its image's own Triton, but {image} has none. Pin a release.")
    layered = Layered(
        platform=platform,
        cache=purpose.cache,
        installer=installer,
        found=found,
        release=None if pin.is_images_own else pin.release,
        commit=triton_wheels.resolve(pin, purpose.cache, installer.log),
        place=identity,
    )
    return layered.ensure(image_id=image, image_tag=f"environment on {image}")
