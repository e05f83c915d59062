"""Kernels that are compiled with no GPU are the ones that Triton would ask for on one."""

import json
import os
import subprocess

import yaml

from fa_ci.resources import bundled
from fa_ci.store import kernel_folders
from tests.support.helpers import PROGRAMS

ON_A_SILENT_H100 = """
import silent_h100, triton
silent_h100.install()
triton.knobs.compilation.listener = lambda cache_hit, **_: print(cache_hit)
import small_kernels
small_kernels.double()
small_kernels.double(block=32)
"""


def test_a_build_job_hands_on_kernels_that_tritons_own_launcher_finds(project, torch_python, tmp_path):
    project.add("small_kernels.py").write({"test_a.py": "import small_kernels\ndef test_it(): small_kernels.double()"})
    config = yaml.safe_load((project.configure().root / "fa-ci.yaml").read_text())
    config["matrices"] = {"pr": [{"platform": "cuda13.0", "arch": "sm_90", "compile_ahead": True}]}
    config["runners"] = [{"labels": "gpu", "engine": "host"}, {"labels": "cpu", "engine": "host", "role": "build"}]
    project.write({"fa-ci.yaml": yaml.safe_dump(config)})
    plan = json.loads(project.fa_ci(f"plan --repository a/b --format json --out {tmp_path}/plan").stdout)
    built = project.fa_ci(f"job {tmp_path}/plan {plan['builds'][0]['id']}")
    assert built.code == 0, built.output
    handed_on = tmp_path / "plan" / plan["jobs"][0]["kernels_from"] / kernel_folders.NAME
    assert kernel_folders.copy(handed_on, tmp_path / "elsewhere") == 1
    path = f"{PROGRAMS / 'driver'}:{bundled('kernels')}"
    env = os.environ | {"TRITON_CACHE_DIR": str(tmp_path / "elsewhere"), "PYTHONPATH": path}
    done = subprocess.run([torch_python, "-c", ON_A_SILENT_H100], cwd=project.root, env=env, capture_output=True)
    assert done.stdout.split() == [b"True", b"False"], done.stderr
