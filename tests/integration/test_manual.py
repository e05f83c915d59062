"""The manual's commands and links."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.helpers import ROOT, Project

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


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
        for line in shown:
            pattern = ".*".join(re.escape(part.strip()) for part in line.split("..."))
            assert re.search(pattern, done.stdout), f"`{command}` does not print `{line}`:\n{done.stdout}"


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
