import uuid

from tests.support.helpers import buildable
from tests.support.install import ANSWER


def test_an_install_is_cached_until_the_source_changes(project):
    project.configure(source=".", module="mine", env={"SWITCH": "TRUE"})
    files = buildable()
    files["setup.py"] += "import os\nassert os.environ['SWITCH'] == 'TRUE'\n"
    files["mine.py"] += f"import os\nassert os.environ['SWITCH'] == 'TRUE'  # {uuid.uuid4()}\n"
    commit = project.commit(files | {"tests/test_a.py": ANSWER})
    before = project.snapshot()
    first, second = project.run(), project.run()
    assert project.snapshot() == before
    assert first.code == 0
    assert second.code == 0
    assert [done.stage("install")["reason"].split()[0] for done in (first, second)] == ["built", "cached"]
    assert first.result["environment"]["package_commit"] == commit

    edited = project.write({"mine.py": "ANSWER = 41\n"}).run()
    assert edited.code == 1
    assert edited.result["environment"]["package_edited"]
    assert project.run("--ref main").code == 0
