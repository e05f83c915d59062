"""The manual's commands and links."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.helpers import ROOT, Project, assert_prints, example

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.slow
def test_the_tutorials_commands_print_what_it_shows(tmp_path):
    tutorial = (ROOT / "docs/tutorial.md").read_text()
    files = dict(re.findall(r'^```python title="(.+?)"\n(.*?)^```', tutorial, re.MULTILINE | re.DOTALL))
    project = Project(tmp_path / "tiny-attention").write(files)
    sessions = "".join(re.findall(r"^```console\n(.*?)^```", tutorial, re.MULTILINE | re.DOTALL))
    steps = [step.splitlines() for step in re.split(r"^\$ ", sessions, flags=re.MULTILINE)[1:]]
    assert len(steps) == 9
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for command, *shown in steps:
        done = subprocess.run(command, shell=True, cwd=project.root, env=env, capture_output=True, text=True)
        fails = any(line.startswith("FAILED") for line in shown)
        assert done.returncode == (1 if fails else 0), done.stdout + done.stderr
        assert_prints(done.stdout, shown)


@pytest.mark.slow
def test_the_readmes_stray_read_of_flash_attn(project):
    line, shown = example("README.md", "run")
    done = project.fa_ci(line)
    assert done.code == 1, done.output
    assert_prints(done.stdout, shown)


def test_the_manual_stays_short():
    pages = [*PAGES, ROOT / "CHANGELOG.md"]
    assert len(pages) <= 16
    assert sum(len(page.read_text().split()) for page in pages) <= 15_000


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    prose = "".join(page.read_text().split("```")[::2])
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            assert anchor in anchors(target)
