from fa_ci.records import messages
from fa_ci.records.events import Compiled, Finished, Raised
from fa_ci.records.problems import Problem
from fa_ci.records.result import Kernel
from fa_ci.records.timing import Prepare


def test_messages_come_back_typed_and_an_unfinished_line_waits(tmp_path):
    sent = [
        Finished(id="a\nb", status="failed", seconds=1.5, message="é"),
        Compiled("key", Kernel("k", "sm_90", "3.6.0", 1, 2, "fits", settings={"BLOCK": "16"})),
        Prepare(Problem("dense", "none", 1, 2, 2, 64, 64), "own"),
    ]
    file = tmp_path / "events"
    for message in sent:
        messages.append(file, message)
    last = Raised("why").as_json()
    with file.open("a", buffering=1) as stream:
        print(last[:5], end="", file=stream, flush=True)
        reader = messages.Reader(file)
        assert list(reader.read()) == sent
        print(last[5:], file=stream)
    assert list(reader.read()) == [Raised("why")]
