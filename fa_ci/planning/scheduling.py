"""From a repository, an event and a matrix to jobs, each with its runner."""

import hashlib
import json
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from fa_ci import engine_table
from fa_ci.config import routing
from fa_ci.config.model import Config
from fa_ci.config.packages import Source
from fa_ci.config.routing import RunnerRule, Slurm
from fa_ci.errors import UsageError
from fa_ci.planning import builds, job_containers, matrix
from fa_ci.planning import job as jobs
from fa_ci.planning.job import Job
from fa_ci.planning.matrix import Entry
from fa_ci.planning.names import name_of, slug
from fa_ci.planning.plan_file import FORMAT, Plan, PlannedBuild, PlannedJob, Skipped
from fa_ci.planning.triggers import Trigger
from fa_ci.records.shards import Shard

MAX_JOBS = 256  # GitHub's limit for one matrix
_NO_RULE_FOR_SLURM = "Some jobs match no rule with `slurm`, so they go to the default partition."


@dataclass(frozen=True)
class Planner:
    config: Config
    repository: str
    trigger: Trigger = field(default_factory=Trigger)
    registry: str | None = None
    config_file: Path | None = None
    for_slurm: bool = False

    def plan(self, name: str, options: Mapping[str, str]) -> Plan:
        """Make the plan of a matrix. `options` win over the event's own inputs."""
        trigger, inputs = self.trigger, {**self.trigger.inputs, **options}
        plan = Plan(
            format=FORMAT,
            repository=self.repository,
            matrix=name,
            series=_series(name, inputs),
            config_file=str(self.config_file) if self.config_file else None,
            is_trial=trigger.pull_request is not None or trigger.is_fork,
            gates_a_merge=trigger.gates_a_merge,
            pull_request=trigger.pull_request,
            head_commit=trigger.head_commit,
        )
        seen = set()
        for entry in self._entries(plan, inputs):
            job = jobs.resolve(self.config, replace(entry.request, ref=inputs.get("ref"), config_file=self.config_file))
            if (key := (name_of(job), job.request.tier)) not in seen:
                seen.add(key)
                self._add(plan, job, entry)
        if not plan.jobs and not plan.skipped:
            raise UsageError(f"the matrix {name} has no job for {self.repository}. Check its rows and their excludes.")
        return plan

    def _entries(self, plan: Plan, inputs: Mapping[str, str]) -> list[Entry]:
        rows = matrix.rows_for(self.config, plan.matrix, self.repository, inputs)
        everything = list(matrix.expand(self.config, rows))
        chosen = {word: matrix.selected_by(self.config, rows, word) for word in self.trigger.ciflow}
        plan.notes += [f"ciflow/{word} chooses no platform here." for word, found in chosen.items() if not found]
        selected = [entry for found in chosen.values() for entry in found]
        if not selected:
            return everything
        plan.is_trial = True
        reason = f"not chosen by {', '.join(f'ciflow/{word}' for word, found in chosen.items() if found)}"
        kept = {replace(entry.request, archs=archs) for entry in selected for archs in ((), entry.request.archs)}
        left = [jobs.resolve(self.config, entry.request) for entry in everything if entry.request not in kept]
        plan.skipped += [Skipped(name_of(job), reason) for job in left]
        return selected

    def _add(self, plan: Plan, job: Job, entry: Entry) -> None:
        rule = self._rule(job, "run")
        note = "This pull request comes from a fork, so its jobs are emulated on a hosted runner."
        if self.trigger.is_fork and rule != self._rule(job, "run", trusted=True) and note not in plan.notes:
            plan.notes.append(note)
        if self.for_slurm and not rule.slurm and _NO_RULE_FOR_SLURM not in plan.notes:
            plan.notes.append(_NO_RULE_FOR_SLURM)
        device = _device(job, rule)
        if device == "emulate" and _only_benchmarks(job):
            plan.skipped.append(
                Skipped(name_of(job), f"a benchmark needs a GPU, and {self.repository} has none for it")
            )
            return
        if len(plan.jobs) + entry.row.shards > MAX_JOBS:
            raise UsageError(f"the matrix {plan.matrix} has more than {MAX_JOBS} jobs, which is GitHub's limit.")
        source = job.package.source
        is_checkout = not job.request.ref and self._is_this_repository(source)
        submodules = source.submodules and bool(is_checkout or source.local)
        shards = [Shard(index + 1, entry.row.shards) for index in range(entry.row.shards)]
        ids = [slug(f"{len(plan.jobs) + shard.index}-{name_of(job, shard)}") for shard in shards]
        build = self._build(plan, job, rule, ids[0], submodules=submodules)
        request = replace(
            job.request,
            source=Path() if is_checkout else None,
            engine=_engine(job, rule, has_a_build=build is not None),
            device=device,
            changed=self.trigger.base_commit if is_checkout or (source.local and not source.ref) else None,
        )
        kernels = None
        if entry.row.compile_ahead and device == "gpu" and not self.for_slurm:
            builder = self._rule(job, "build", pushes=engine_table.runs_images(request.engine))
            kernels = builds.add_kernels(plan, job, build, builder, request.engine, ids[0], submodules=submodules)
        is_started_in_the_image = request.engine == engine_table.STARTED_BY_THE_WORKFLOW
        if is_started_in_the_image and job.platform.has_an_image_file:
            raise UsageError(f"a workflow cannot start {job.platform.image}. Give its rule `engine: apptainer`.")
        options = job_containers.options(job.platform, on_gpu=device == "gpu") if is_started_in_the_image else ""
        for shard, job_id in zip(shards, ids, strict=True):
            planned = PlannedJob.of(
                replace(request, shard=shard if shard.count > 1 else None),
                id=job_id,
                name=name_of(job, shard),
                labels=["Slurm"] if self.for_slurm else list(rule.labels),
                timeout_minutes=entry.row.timeout_minutes,
                variant=job.variant,
                package=job.package_name,
                submodules=submodules,
                build=build.id if build else None,
                prebuilt=bool(build and build.wheels_for),
                needs_history=bool(request.changed or (job.budget and job.package.known_failures)),
                kernels_from=kernels,
                registry=(build and build.registry) or None,
                autoscaled=rule.autoscaled,
                image=job.platform.image,
                container_options=options,
                sbatch=_sbatch(job, rule, on_gpu=device == "gpu") if self.for_slurm else (),
            )
            plan.jobs.append(planned)

    def _rule(
        self, job: Job, role: Literal["run", "build"], *, trusted: bool = False, pushes: bool = False
    ) -> RunnerRule:
        vendor, archs = job.platform.vendor, {target.arch for target in job.targets}
        for rule in self._rules(needs_an_engine=pushes or self.for_slurm):
            wastes_a_gpu = role == "run" and vendor == "cpu" and rule.device == "gpu" and rule.vendor is None
            if (
                rule.role == role
                and routing.names(rule.repository, self.repository)
                and rule.vendor in (None, vendor)
                and (rule.arch is None or self.config.target(rule.arch).arch in archs)
                and (trusted or rule.forks or not self.trigger.is_fork)
                and not wastes_a_gpu
            ):
                return rule
        raise UsageError(f"no rule under `runners` takes {name_of(job)} in {self.repository}. Add one.")

    def _rules(self, *, needs_an_engine: bool) -> list[RunnerRule]:
        rules = [rule for rule in self.config.runners if rule.labels]
        if self.for_slurm:
            rules = [rule for rule in self.config.runners if rule.slurm] + rules
        return [rule for rule in rules if not needs_an_engine or rule.engine != engine_table.STARTED_BY_THE_WORKFLOW]

    def _build(self, plan: Plan, job: Job, rule: RunnerRule, job_id: str, *, submodules: bool) -> PlannedBuild | None:
        """Plan the build of the job's image and wheels. A fork's token cannot push, so its runners build their own."""
        if self.trigger.is_fork or self.for_slurm or not job.platform.image or job.platform.has_an_image_file:
            return None
        registry = self.registry or job.platform.registry
        is_auto_on_a_gpu = rule.engine == engine_table.AUTO and _device(job, rule) == "gpu"
        pushes = bool(registry) and (engine_table.runs_images(rule.engine) or is_auto_on_a_gpu)
        if not pushes and not (job.package.wheel and rule.engine == engine_table.STARTED_BY_THE_WORKFLOW):
            return None
        return builds.add(plan, job, self._rule(job, "build", pushes=pushes), registry, job_id, submodules=submodules)

    def _is_this_repository(self, source: Source) -> bool:
        """Compare by name alone, because a fork has another owner."""
        name = re.split(r"[/:]", (source.git or "").rstrip("/"))[-1].removesuffix(".git")
        return name.lower() == self.repository.partition("/")[2].lower()


def _engine(job: Job, rule: RunnerRule, *, has_a_build: bool) -> str:
    if has_a_build:
        return engine_table.for_images(rule.engine)
    return rule.engine if job.platform.image else engine_table.DEFAULT_WITHOUT_IMAGES


def _sbatch(job: Job, rule: RunnerRule, *, on_gpu: bool) -> tuple[str, ...]:
    slurm = rule.slurm or Slurm()
    words = [f"--partition={slurm.partition}"] if slurm.partition else []
    gpus = slurm.gpus or str(job.package.gpus if on_gpu else 0)
    if gpus != "0":
        words.append(f"--gres=gpu:{gpus}")
    try:
        return (*words, *(word for option in slurm.options for word in shlex.split(option)))
    except ValueError as error:
        raise UsageError(f"the `options` of a rule for Slurm cannot be split into words: {error}.") from None


def _device(job: Job, rule: RunnerRule) -> Literal["auto", "gpu", "emulate"]:
    runs_on_the_cpu = job.platform.vendor == "cpu" or (rule.device == "emulate" and not job.targets)
    return "auto" if runs_on_the_cpu else rule.device


def _only_benchmarks(job: Job) -> bool:
    package = job.package
    has_work = {
        "compile": package.compile,
        "test": package.tests or package.api,
        "bench": package.benches or package.api,
    }
    return [name for name in job.stages if has_work.get(name) or name in job.request.stages] == ["bench"]


def _series(name: str, inputs: Mapping[str, str]) -> str:
    asked = hashlib.sha256(json.dumps(dict(inputs), sort_keys=True).encode()).hexdigest()[:8]
    return slug(f"fa-ci-{name}") + (f"-{asked}" if inputs else "")
