import pytest

from fa_ci.machine import capacity
from fa_ci.records import cgroups
from tests.support.helpers import Project


@pytest.mark.parametrize(
    ("groups", "limit"), [("0::/a/b\n", "a/memory.max"), ("4:memory:/a/b\n0::/\n", "memory/a/memory.limit_in_bytes")]
)
def test_a_cgroups_limit_counts_as_the_machines_memory(tmp_path, groups, limit):
    files = {
        "proc/self/cgroup": groups,
        "proc/meminfo": "MemAvailable:  8 kB\n",
        "sys/fs/cgroup/a/b/memory.max": "max\n",
    }
    assert cgroups.memory(Project(tmp_path).write(files).root) == 8192
    assert cgroups.memory(Project(tmp_path).write({f"sys/fs/cgroup/{limit}": "5000\n"}).root) == 5000
    assert capacity.jobs(1 << 20, limit=1 << 20) == 1
    assert capacity.jobs(1 << 60) == 1
