"""What goes wrong on a runner that nobody watches, on both engines."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
import uuid
from pathlib import Path

import pytest

from fa_ci.engines.docker import container
from fa_ci.store import result_folder
from fa_ci.store.cache import Cache
from tests.support.engine import BASE, HOST, LOCAL, in_docker
from tests.support.helpers import PASSING, ROOT, buildable, wait_for

# One source for all, so that verify has to look at it only once. FAULT says what its second test does.
SUITE = """
    import os, signal, subprocess, sys, time

    def test_before():
        pass

    def test_fault():
        exec(os.environ["FAULT"])

    def test_after():
        pass
"""
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def with_fault(project, fault, platform=LOCAL, timeout=600, **package):
    suite = {"run": f"FAULT='{fault}' pytest -s", "timeout": timeout}
    return project.write({"test_a.py": SUITE}).configure({"local": platform}, tests={"unit": suite}, **package)


def processes(mark):
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            found += [file.parent.name] * (mark.encode() in file.read_bytes())
    return found


def hang(mark):
    """With a daemon, as a compile server is."""
    return f'subprocess.Popen(["sh", "-c", "sleep 999; : {mark}"], start_new_session=True); time.sleep(999)'


def start_hanging(project, engine):
    mark = uuid.uuid4().hex
    process = with_fault(project, hang(mark)).start(f"run --platform local --engine {engine} --jobs 1 --out {{out}}")
    result = project.out / "result.json"
    wait_for(lambda: process.poll() is not None or (result.exists() and "test_before" in result.read_text()))
    return process, mark


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=24m", "small", disk], capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    yield disk
    subprocess.run(["umount", disk], check=True)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_a_result_and_nothing_else(project, engine, number, request):
    process, mark = start_hanging(project, engine)
    copy = Path(os.readlink(f"/proc/{processes(mark)[0]}/cwd"))
    process.send_signal(number)
    done = project.finish(process)
    assert done.code == (-9 if number == signal.SIGKILL else 128 + number)
    assert result_folder.load(done.folder).verdict == "error"
    assert done.statuses == {"test_before": "passed", "test_fault": "not-run", "test_after": "not-run"}
    wait_for(lambda: not processes(mark) and not copy.parent.exists(), 60)
    if engine == "docker":
        wait_for(lambda: not request.getfixturevalue("api").containers(all=True), 60)


def test_a_stage_that_hangs_ends_at_its_deadline_and_names_the_test(project, engine):
    mark = uuid.uuid4().hex
    done = with_fault(project, hang(mark), timeouts={"test": 8}).run(f"--engine {engine}", "local")
    assert done.code == 1
    assert done.statuses["test_before"] == "passed"
    assert done.statuses["test_fault"] == "timeout"
    assert "no end after 8 s" in done.last_line
    wait_for(lambda: not processes(mark), 60)


def test_an_install_that_was_cut_off_is_not_reused(project, engine):
    command = f"echo {uuid.uuid4()} && sleep 3"
    project.write(buildable())
    late = project.configure({"local": LOCAL}, source=".", install=command, timeouts={"install": 2})
    assert "install: no end after 2 s" in late.run(f"--engine {engine} --stage install", "local").last_line
    again = project.configure({"local": LOCAL}, source=".", install=command)
    assert again.run(f"--engine {engine} --stage install", "local").stage("install")["reason"].startswith("built")


@in_docker
def test_a_hung_test_in_a_container_costs_only_itself(project, api, image):
    done = with_fault(project, "time.sleep(999)", timeout=2).run("--engine docker", "local")
    assert list(done.statuses.values()) == ["passed", "timeout", "passed"]


@in_docker
@pytest.mark.parametrize(
    ("fault", "cause"), [('b"x" * (2 << 30)', "ran out of memory"), ("os.kill(os.getpid(), 9)", "killed by SIGKILL")]
)
def test_out_of_memory_is_told_from_a_kill(project, api, image, fault, cause):
    done = with_fault(project, fault, LOCAL | {"container": {"memory": "1g"}}).run("--engine docker", "local")
    assert done.code == (3 if cause == "ran out of memory" else 1)
    assert list(done.statuses.values()) == ["passed", "crashed", "passed"]
    assert cause in done.result["tests"][1]["message"]


@in_docker
def test_the_host_engine_tells_out_of_memory_from_a_kill(api):
    """The container is only the small machine that it runs on."""
    program = """if True:
        from pathlib import Path
        from fa_ci.execution.host_session import Command, HostSession
        for fault in ('b"x" * (1 << 30)', "import os; os.kill(os.getpid(), 9)"):
            print(HostSession().run(Command(["python", "-c", fault], Path("/")), len).ending)
    """
    limits = {"mem_limit": "200m", "memswap_limit": "200m", "network_mode": "none"}
    chunks, spec = [], container.ContainerSpec(BASE, "0", limits, readable={"/code/fa_ci": ROOT / "fa_ci"})
    with container.Container(api, spec, Cache()) as machine:
        machine.run(container.Command(["python", "-B", "-c", program], Path("/code")), chunks.append)
    assert "".join(chunks).splitlines() == ["ran out of memory", "was killed by SIGKILL"]


@in_docker
def test_an_engine_that_stops_in_mid_run_is_infrastructure(project, api, image):
    home = Path(HOST.removeprefix("unix://")).parent
    if not (home / "dockerd.pid").exists():
        pytest.skip("this engine is not the one of scripts/test-engine.sh")
    script, variables = ROOT / "scripts/test-engine.sh", os.environ | {"FA_CI_ENGINE_DIR": str(home)}
    process, _ = start_hanging(project, "docker")
    try:
        subprocess.run([script, "down"], env=variables, check=True)
        done = project.finish(process)
    finally:
        subprocess.run([script, "up"], env=variables, check=True)
    assert done.code == 3
    assert done.result["verdict"] == "error"
    assert done.statuses["test_before"] == "passed"
    assert "stopped" in done.last_line


@in_docker
def test_a_container_that_never_started_goes_unless_its_run_lives(api):
    cache, spec = Cache(), container.ContainerSpec(BASE, "0", {})
    with cache.scratch() as owner:
        container.create(api, spec, {container.CACHE_LABEL: cache.identity, container.OWNER_LABEL: owner.name})
        container.remove_orphans(api, cache)
        assert len(api.containers(all=True)) == 1
    container.remove_orphans(api, cache)
    assert api.containers(all=True) == []


@in_docker
@needs_root
def test_files_go_back_to_the_caller_even_after_sigkill(api, tmp_path):
    os.chown(tmp_path, 4321, 4321)
    program = f"""if True:
        import os
        from pathlib import Path
        from fa_ci.engines.containers.runtime import ContainerSpec
        from fa_ci.engines.docker.client import connect
        from fa_ci.engines.docker.container import Container
        from fa_ci.execution.commands import Command
        from fa_ci.store.cache import Cache
        spec = ContainerSpec("{BASE}", "0", {{"network_mode": "none"}}, {{"/out": Path("{tmp_path}")}})
        with Container(connect(), spec, Cache()) as inside:
            inside.run(Command(["mkdir", "-p", "a/b"], Path("/out")), print)
            os.kill(os.getpid(), 9)
    """
    assert subprocess.run([sys.executable, "-c", program]).returncode == -9
    wait_for(lambda: not api.containers(all=True), 60)
    assert (tmp_path / "a/b").stat().st_uid == 4321


def test_a_disk_that_fills_up_is_infrastructure_and_the_result_is_kept(project, engine, small_disk):
    with_fault(project, 'time.sleep(1); [print("x" * 9999) for _ in range(3000)]')
    done = project.fa_ci(f"run --platform local --engine {engine} --out {small_disk}")
    result = json.loads((small_disk / "result.json").read_text())
    assert done.code == 3
    assert result["verdict"] == "error"
    assert result["tests"][0]["status"] == "passed"
    assert "the disk is full" in result["reason"]
    assert "the disk is full" in done.last_line


def test_a_disk_that_fills_under_the_tests_or_was_full_before_is_infrastructure(project, small_disk):
    done = with_fault(project, f'open("{small_disk}/big", "wb").write(bytes(30 << 20))').run("--engine host", "local")
    assert done.code == 3
    assert "the disk is full" in done.last_line
    (small_disk / "big").unlink()
    done = project.run("--engine host", "local", FA_CI_CACHE=str(small_disk / "cache"))
    assert done.code == 3
    assert done.stage("image")["reason"][:16] == "the disk is full"


@pytest.mark.parametrize("megabytes", [250, pytest.param(1000, marks=pytest.mark.slow)])
def test_a_flood_of_bytes_that_are_no_text_is_not_kept_in_memory(project, engine, megabytes):
    line = 'b"a" * 999_990 + bytes([255, 0, 195, 27])'
    with_fault(project, f"[os.write(1, {line}) for _ in range({megabytes})]")
    process, peak = project.start(f"run --platform local --engine {engine} --out {{out}}"), 0
    while process.poll() is None:
        status = Path(f"/proc/{process.pid}/status").read_text()
        peak = int(status.partition("VmHWM:")[2].split()[0]) if "VmHWM" in status else peak
        time.sleep(0.1)
    done = project.finish(process)
    assert done.code == 0, done.output
    assert (done.folder / "test.log").stat().st_size > megabytes * 999_000
    (done.folder / "test.log").unlink()
    assert 0 < peak < 200_000


def test_two_runs_at_once_build_once(project):
    project.write(buildable() | {"test_a.py": PASSING})
    project.configure(source=".", install=f"sleep 2; echo {uuid.uuid4()}")
    runs = [project.start("run --platform cpu --stage install --out {out}") for _ in range(2)]
    assert [project.finish(process).code for process in runs] == [0, 0]
    logs = [(project.root.parent / f"out{number}/install.log").read_text() for number in (1, 2)]
    assert sum("sleep 2" in log for log in logs) == 1
