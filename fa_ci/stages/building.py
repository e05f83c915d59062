"""What a package's build is told, and the wheels of a compiled one, which another machine can have built."""

import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from fa_ci.config.fields import in_bytes
from fa_ci.errors import InfrastructureError, PackageError, UsageError
from fa_ci.machine import capacity
from fa_ci.planning.job import Job
from fa_ci.records.targets import vendor_of
from fa_ci.records.variables import VENDOR_VARIABLE
from fa_ci.runs.context import PreparedRun
from fa_ci.sources.packages import Tree
from fa_ci.store import result_folder
from fa_ci.store.cache import digest, remove

WHEELS = "wheels"  # the kind in the cache, and the folder beside a build's result
WHEELS_VARIABLE = "FA_CI_WHEELS"
DEFAULT_WHEEL = f'pip wheel --no-build-isolation --no-deps --wheel-dir "${WHEELS_VARIABLE}" .'
INSTALL_WHEELS = f'pip install --no-deps --ignore-installed "${WHEELS_VARIABLE}"/*.whl'


def _archs(run: PreparedRun) -> list[str]:
    return sorted({each.arch for each in run.placement.targets} | {gpu.arch for gpu in run.placement.gpus})


def arch_lists(run: PreparedRun) -> dict[str, str]:
    """Return the variables that name the architectures.

    Left to itself, a build takes every architecture, or that of a GPU which its machine may not have.
    """
    archs = _archs(run)
    amd = ";".join(arch for arch in archs if vendor_of(arch) == "rocm")
    numbers = sorted(int(arch.removeprefix("sm_")) for arch in archs if vendor_of(arch) == "cuda")
    lists = {
        "FA_CI_ARCHS": ";".join(archs),
        "PYTORCH_ROCM_ARCH": amd,
        "GPU_ARCHS": amd,
        "TORCH_CUDA_ARCH_LIST": ";".join(f"{number // 10}.{number % 10}" for number in numbers),
        # flash-attention has kernels for a generation's first architecture, and they serve the rest of it.
        "FLASH_ATTN_CUDA_ARCHS": ";".join(dict.fromkeys(str(number // 10 * 10) for number in numbers)),
    }
    return {name: value for name, value in lists.items() if value and name not in run.variables}


def vendor(run: PreparedRun) -> dict[str, str]:
    """Return the variables by which a build sees the platform's vendor in a torch that was not built for it."""
    emulation = run.placement.emulation()
    if not (emulation and emulation.target) or run.platform_env.survey.torch_vendor == emulation.target.vendor:
        return {}
    return {VENDOR_VARIABLE: f"{emulation.target.vendor} {emulation.vendor_version or ''}"}


def variables(run: PreparedRun) -> dict[str, str]:
    jobs = capacity.jobs(in_bytes(run.job.package.job_memory), run.placement.engine.memory_limit())
    return arch_lists(run) | {"MAX_JOBS": run.variables.get("MAX_JOBS") or os.environ.get("MAX_JOBS") or str(jobs)}


def settings(run: PreparedRun) -> object:
    """Return all that a build depends on, besides its source, its command and its environment."""
    return run.job.platform.env, run.job.package.env, run.job.flags, arch_lists(run), vendor(run)


def wheel_command(job: Job) -> str:
    wheel = job.package.wheel
    return wheel if isinstance(wheel, str) else DEFAULT_WHEEL


def wheels(run: PreparedRun, tree: Tree, env_key: str, build: Callable[[Path], object]) -> tuple[Path, str]:
    """Return the wheels' entry in the cache, and a word for how they came there."""
    request, survey = run.job.request, run.platform_env.survey
    image = (request.image or run.job.platform.image) if run.platform_env.image_id else None
    # It holds no path and no id of this machine's, and no architecture: one build can serve jobs for several.
    chosen = (run.job.platform.env, run.job.package.env, run.job.flags)
    name = digest(tree.key, wheel_command(run.job), chosen, image, survey.abi, str(survey.torch), str(survey.triton))
    key = digest(env_key, name, arch_lists(run))
    state = "prebuilt" if request.wheels else "built"
    if run.cache.has(WHEELS, key):
        state = "cached"

    def fill(entry: Path) -> None:
        if request.wheels:
            _take(request.wheels, name, _archs(run), entry)
        else:
            build(entry)
        if not any(entry.glob("*.whl")):
            raise PackageError(f"the `wheel` command left no wheel in ${WHEELS_VARIABLE}.")

    entry = run.cache.ensure(WHEELS, key, fill)
    if request.keep_wheels:
        kept = request.keep_wheels / WHEELS
        remove(kept / name)
        (kept / name).mkdir(parents=True)
        _copy(entry, kept / name)
    return entry, state


def _take(build: Path, name: str, archs: Sequence[str], entry: Path) -> None:
    result = result_folder.load(build)
    if result.verdict != "passed":
        blame = PackageError if result.verdict == "failed" else InfrastructureError
        raise blame(f"its build on another machine did not pass: {result.reason}")
    if not (build / WHEELS / name).is_dir() or not set(archs) <= set(result.archs):
        raise UsageError(
            f"the wheels in {build} are for another source, image, Triton, flags or architectures. Build them again."
        )
    _copy(build / WHEELS / name, entry)


def _copy(source: Path, destination: Path) -> None:
    for file in source.glob("*.whl"):
        shutil.copyfile(file, destination / file.name)
