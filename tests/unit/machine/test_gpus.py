import pytest

from fa_ci.errors import InfrastructureError
from fa_ci.machine import devices, gpus
from tests.support.helpers import Project


def test_amd_gpus_their_memory_and_their_nodes_are_found(tmp_path):
    Project(tmp_path).write(
        {
            "nodes/0/properties": "gfx_target_version 0\n",
            "nodes/1/properties": "gfx_target_version 90402\nunique_id 255\ndrm_render_minor 128\n",
            "nodes/2/properties": "gfx_target_version 90402\nunique_id 256\ndrm_render_minor 136\n",
            "drm/renderD136/device/mem_info_vram_total": "1000\n",
            "drm/renderD136/device/mem_info_vram_used": "900\n",
            "pci/a/class": "0x120000\n",
            "pci/a/vendor": "0x1002\n",
            "pci/b/class": "0x040300\n",
            "pci/b/vendor": "0x10de\n",
            "dev/kfd": "",
            "dev/dri/renderD128": "",
        }
    )
    first, second = gpus.amd(tmp_path / "nodes", tmp_path / "drm")
    assert gpus.memory([first, second]) == {second: (100, 1000)}
    assert gpus.on_the_bus(tmp_path / "pci") == {"rocm"}
    assert list(gpus.showing_only([second]).values()) == ["1", "0", "0"]
    assert devices.examine(devices.of([first], tmp_path / "dev"))[0] == "ok"
    with pytest.raises(InfrastructureError, match="renderD136 missing"):
        devices.examine(devices.of([second], tmp_path / "dev"))


def test_amd_gpus_are_read_from_sysfs(tmp_path):
    for node, version in enumerate([0, 90010, 90402, 120001]):
        (tmp_path / str(node)).mkdir()
        (tmp_path / str(node) / "properties").write_text(f"simd_count 4\ngfx_target_version {version}\n")
    (tmp_path / "4").mkdir()
    assert [gpu.arch for gpu in gpus.amd(tmp_path)] == ["gfx90a", "gfx942", "gfx1201"]


def test_a_mig_device_is_a_gpu(tmp_path, monkeypatch):
    script = """#!/bin/sh
if [ "$1" = -L ]; then
  echo "GPU 0: NVIDIA H100 (UUID: GPU-a)"
  echo "  MIG 1g.10gb     Device  0: (UUID: MIG-b)"
  echo "  MIG 3g.40gb     Device  1: (UUID: MIG-c)"
else
  echo "0, 9.0, NVIDIA H100, GPU-a, 580.1, 700"
fi
"""
    (Project(tmp_path).write({"nvidia-smi": script}).root / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "MIG-c")
    (found,) = gpus.find("cuda")
    assert found.arch == "sm_90"
    assert found.name == "NVIDIA H100 MIG 3g.40gb"
    assert gpus.showing_only([found]) == {"CUDA_VISIBLE_DEVICES": "MIG-c"}


def test_partitions_with_one_uuid_have_a_lock_each_and_slurms_numbers_count_once(tmp_path, monkeypatch):
    node = "gfx_target_version 90402\nunique_id 255\ndrm_render_minor {}\n"
    Project(tmp_path).write({"1/properties": node.format(128), "2/properties": node.format(129)})
    first, second = gpus.amd(tmp_path)
    assert first.identity != second.identity
    monkeypatch.setattr(gpus, "amd", lambda: [first, second])
    for name in ("ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "SLURM_JOB_ID"):
        monkeypatch.setenv(name, "1")
    assert gpus.find("rocm") == [second]


def test_a_pod_takes_only_the_gpus_that_are_listed_for_it(tmp_path, monkeypatch):
    node = "gfx_target_version 90402\ndrm_render_minor {}\n"
    files = {
        "1/properties": node.format(128),
        "2/properties": node.format(136),
        "listing": "--device /dev/dri/renderD136",
    }
    found = gpus.amd(Project(tmp_path).write(files).root)
    monkeypatch.setattr(gpus, "amd", lambda: found)
    monkeypatch.setattr(gpus, "POD_LISTING", tmp_path / "listing")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    assert gpus.find("rocm") == [found[1]]


def test_an_apu_has_the_hosts_memory_too(tmp_path):
    sizes = {"vram_total": 512, "vram_used": 500, "gtt_total": 64000, "gtt_used": 12}
    Project(tmp_path).write({f"mem_info_{name}": str(size) for name, size in sizes.items()})
    apu = gpus.Gpu(0, "gfx1151", sysfs=tmp_path, is_integrated=True)
    assert gpus.memory([apu]) == {apu: (64000, 64512)}
