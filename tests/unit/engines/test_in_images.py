import os

import pytest

from fa_ci.engines.in_images import group_ids


@pytest.mark.skipif(os.geteuid() != 0, reason="making a device node needs root")
def test_groups_are_the_numbers_of_the_device_nodes(tmp_path):
    os.mknod(tmp_path / "renderD128", 0o020600, os.makedev(1, 3))
    os.chown(tmp_path / "renderD128", 0, 4321)
    assert group_ids([str(tmp_path), str(tmp_path / "absent")], ["no-such-group", "7"]) == ["7", "4321"]
