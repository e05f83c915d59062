"""`fa-ci submit`: runs a plan's jobs through Slurm, and merges their results."""

import signal
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from fa_ci.config.model import Config
from fa_ci.errors import INTERRUPTIONS, InfrastructureError, UsageError
from fa_ci.flows import report
from fa_ci.planning import plan_file
from fa_ci.planning.plan_file import Plan, PlannedJob
from fa_ci.reports.overview import Overview
from fa_ci.reports.progress import Progress
from fa_ci.slurm import batch, client, submission
from fa_ci.store import merged_folder, plan_folder, result_folder
from fa_ci.store.cache import Cache, remove

PLAN, JOBS = "plan", "jobs"  # folders in `--out`
POLL_SECONDS = (1, 30)  # the pause grows, because a cluster's controller serves many users
PATIENCE_SECONDS = 900  # with a controller that does not answer


@dataclass
class _Sent:
    job: PlannedJob
    id: str
    state: client.State = client.State("PENDING")  # noqa: RUF009


def make_folder(out: Path | None) -> Path:
    """Return a folder that holds nothing of an earlier submission. The compute nodes have to see it."""
    if out is None:
        return Cache().shared("results", f"{time.strftime('%Y%m%d-%H%M%S')}-slurm-{uuid.uuid4().hex[:8]}")
    out = out.absolute()
    merged_folder.forget(out)
    if (out / JOBS).exists() and not (out / PLAN / plan_file.FILE).exists():
        raise UsageError(f"{out} holds a folder {JOBS} that is not fa-ci's. Choose another folder for --out.")
    remove(out / JOBS)
    return out


def submit(config: Config, plan: Plan, out: Path, progress: Progress) -> Overview:
    client.require()
    if not plan.jobs:
        raise UsageError(f"the matrix {plan.matrix} has no job to run. {' '.join(plan.remarks)}")
    merged_folder.make_room(out)
    plan_folder.clear(out / PLAN)
    for line in submission.keep(config, plan, out / PLAN):
        progress.note(f"  testing    {line}")
    plan_folder.save(plan, out / PLAN)
    (out / JOBS).mkdir()
    with _cancelled_on_error(progress) as sent:
        for job in plan.jobs:
            _send(job, plan, out, sent, progress)
        with progress.stage("slurm"):
            _wait(sent, progress)
    submission.forget(out / PLAN)
    arrived = [each for each in sent if _has_a_result(each, plan, out)]
    overview = report.gather([out / JOBS / each.job.id for each in arrived], plan, None)
    merged_folder.keep(overview, out)
    return overview


@contextmanager
def _cancelled_on_error(progress: Progress) -> Iterator[list[_Sent]]:
    sent: list[_Sent] = []
    try:
        yield sent
    except BaseException:
        ids = [each.id for each in sent if not each.state.has_ended]
        client.cancel(ids)  # first, because the terminal can be gone
        progress.note(f"Cancelled Slurm's jobs: {' '.join(ids)}" if ids else "")
        raise


@contextmanager
def _interruptions_deferred() -> Iterator[None]:
    """Handlers are used, because a blocked signal would stay blocked in `sbatch`."""
    received: list[int] = []
    handlers = {each: signal.signal(each, lambda number, frame: received.append(number)) for each in INTERRUPTIONS}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])


def _send(job: PlannedJob, plan: Plan, out: Path, sent: list[_Sent], progress: Progress) -> None:
    options, script = (
        batch.options(job, out / JOBS / f"{job.id}.log"),
        batch.script(job, out / PLAN, out / JOBS / job.id),
    )
    try:
        with _interruptions_deferred():  # else Ctrl-C could lose the id of a job that Slurm has taken
            sent.append(_Sent(job, client.submit(options, script)))
    except InfrastructureError as refusal:
        plan.notes.append(f"Slurm refused {job.name}: {refusal}")
        progress.note(f"  refused    {job.name}: {refusal}")
    else:
        progress.note(f"  submitted  {job.name}, as Slurm's job {sent[-1].id}")


def _wait(sent: list[_Sent], progress: Progress) -> None:
    start = answered = time.monotonic()
    while waiting := {each.id: each for each in sent if not each.state.has_ended}:
        shortest, longest = POLL_SECONDS
        time.sleep(min(max((time.monotonic() - start) / 20, shortest), longest))
        try:
            states = client.states(waiting)
        except InfrastructureError:
            if time.monotonic() - answered > PATIENCE_SECONDS:
                raise
            continue
        answered = time.monotonic()
        for each in waiting.values():
            state = states[each.id]
            if state.name != each.state.name and state.name != "COMPLETING":
                progress.note(f"  {state.name.lower():<10} {each.job.name}")
            each.state = state
        counts = Counter(_in_words(each.state) for each in sent)
        progress.update(", ".join(f"{count} {words}" for words, count in counts.items()))


def _in_words(state: client.State) -> str:
    return f"pending ({state.reason})" if state.name == "PENDING" and state.reason else state.name.lower()


def _has_a_result(sent: _Sent, plan: Plan, out: Path) -> bool:
    """What a job wrote before Slurm stopped it does not count, even if it is green."""
    log = out / JOBS / f"{sent.job.id}.log"
    if sent.state.name not in (*client.RAN_TO_ITS_END, client.FORGOTTEN):
        plan.notes.append(f"Slurm ended {sent.job.name}, its job {sent.id}, as {sent.state.name}.")
    elif not (out / JOBS / sent.job.id / result_folder.RESULT).exists():
        advice = f"See {log}" if log.exists() else f"Its node wrote no log, so it may not see {out}"
        plan.notes.append(f"{sent.job.name}, Slurm's job {sent.id}, left no result. {advice}.")
    else:
        return True
    return False
