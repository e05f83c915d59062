import subprocess
import sys

from click.testing import CliRunner

from fa_ci.cli.main import cli


def test_help_imports_nothing_heavy():
    script = "import sys, fa_ci.cli.main; print({'pydantic', 'docker', 'rich', 'yaml', 'jinja2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_help_cuts_off_no_commands_line():
    text = CliRunner().invoke(cli, ["--help"], terminal_width=80).output
    lines = text.partition("Commands:\n")[2].splitlines()
    assert [line.split()[0] for line in lines] == sorted(cli.commands)
    assert not any(line.endswith("...") for line in lines)
