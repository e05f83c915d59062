import io
import itertools
import re

from hypothesis import given
from hypothesis import strategies as st

from fa_ci.github import commands
from tests.support.github_output import obeyed


@given(st.lists(st.sampled_from([":", "::error::", "#", "#[x]", " ", "\u2003", "\r", "\n", "a", "::stop-commands::a"])))
def test_no_text_passes_for_a_command_however_it_is_cut(pieces):
    stream = io.StringIO()
    guard = commands.Guard(stream)
    for piece in pieces:
        guard.write(piece)
    commands.issue("notice", "50%\n::error::x", stream=guard, title="a,b::c")
    assert obeyed(stream.getvalue()) == ["::notice title=a%2Cb%3A%3Ac::50%25%0A::error::x"]


@given(st.text())
def test_an_output_holds_any_text(value):
    lines = iter(commands.outputs({"a": value, "b": "last"}).split("\n"))
    name, mark, rest = re.match(r"(\w+)(=|<<)(.*)", next(lines), re.DOTALL).groups()
    read = rest if mark == "=" else "\n".join(itertools.takewhile(lambda line: line != rest, lines))
    assert name == "a"
    assert read == value
    assert next(lines) == "b=last"
