"""Which jobs there are, and which runners take them."""

import fnmatch
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, create_model, model_validator

from fa_ci import engine_table
from fa_ci.config.fields import GitRef, Many, Model, matching
from fa_ci.config.platforms import Vendor
from fa_ci.records.shards import MAX_SHARDS
from fa_ci.request import EngineChoice, declared

MAX_MINUTES = 5 * 24 * 60  # the longest that GitHub lets a self-hosted job run

RepositoryPattern = Annotated[str, matching(r"\*|[\w.*?-]+/[\w.*?-]+", "OWNER/NAME, with * and ? as wildcards")]


def names(pattern: str, repository: str) -> bool:
    """Say whether a pattern covers the repository. GitHub ignores case."""
    return fnmatch.fnmatchcase(repository.lower(), pattern.lower())


class Slurm(Model):
    partition: Annotated[str, matching(r"[\w.,-]+", "a partition's name")] | None = None
    # By default, as many as the package asks for.
    gpus: Annotated[str, matching(r"([\w.-]+:)?\d+", "a count, or a type and a count as in h100:1")] | None = None
    options: Many[Annotated[str, matching(r"-[^\n]+", "an option of sbatch, such as --mem=64G")]] = ()


class RunnerRule(Model):
    repository: RepositoryPattern = "*"  # `OWNER/NAME`, with `*` and `?`
    labels: Many[Annotated[str, matching(r"\S[^\n]*", "a runner's label")]] = ()  # The job's `runs-on`
    slurm: Slurm | None = None  # For `fa-ci submit`: `partition`, `gpus` such as `h100:1`, `options` of sbatch
    vendor: Vendor | None = None  # Only this vendor's jobs
    arch: str | None = None  # Only jobs with this architecture
    role: Literal["run", "build"] = "run"  # `build` takes the builds of images and wheels
    engine: EngineChoice = engine_table.AUTO  # As `--engine`
    device: Literal["gpu", "emulate"] = "gpu"  # `gpu` fails where there is none
    forks: bool = False  # Pull requests from forks may run here
    autoscaled: bool = False  # Runners appear on demand, so their labels are not checked

    @model_validator(mode="after")
    def _leads_somewhere(self) -> "RunnerRule":
        if not self.labels and self.slurm is None:
            raise ValueError("give `labels` for a runner of GitHub's, or `slurm` for a cluster")
        if self.slurm and not self.labels and self.engine == engine_table.STARTED_BY_THE_WORKFLOW:
            raise ValueError(f"only a workflow can start the engine {self.engine}. Use apptainer on a cluster")
        return self


class Exclusion(Model):
    """Leaves out the jobs that agree with it in every key that it has."""

    platform: Many[str] = ()
    package: Many[str] = ()
    arch: Many[str] = ()
    triton: Many[str] = ()
    flags: dict[str, Many[str]] = Field(default_factory=dict)


_OPTIONS: dict[str, Any] = {
    each.field: (Many[each.kind] if each.is_many else each.kind, each.default)  # type: ignore[name-defined]
    for each in declared()
    if each.option.is_a_row_key
}
if TYPE_CHECKING:
    _WithOptions = Model
else:
    _WithOptions = create_model("_WithOptions", __base__=Model, **_OPTIONS)


class MatrixRow(_WithOptions):
    """A job for each combination of its lists."""

    platform: Many[str] = Field(min_length=1)  # One or more
    package: Many[str] = ()  # By default, each of yours
    arch: Many[str] = ()  # A platform takes only its vendor's
    triton: Many[GitRef] = ()  # In place of the platform's pin
    # Values by build flag. By default, every value is built
    flags: dict[str, Annotated[Many[str], Field(min_length=1)]] = Field(default_factory=dict)
    exclude: tuple[Exclusion, ...] = ()  # Maps of the keys above. A job that agrees with one is left out
    repository: RepositoryPattern | None = None  # Applies only there, and hides the rows that name none
    shards: int = Field(default=1, ge=1, le=MAX_SHARDS)  # The parts of each job
    compile_ahead: bool = False  # A job with no GPU compiles the kernels first, and hands them on
    timeout_minutes: int = Field(default=120, ge=1, le=MAX_MINUTES)  # For one job

    @property
    def options(self) -> dict[str, Any]:
        """Return what it sets of a run's options."""
        return {name: getattr(self, name) for name in _OPTIONS}
