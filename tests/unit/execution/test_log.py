import itertools

from hypothesis import given
from hypothesis import strategies as st

from fa_ci.execution.log import Log
from fa_ci.records.secrets import Redactor


@given(st.lists(st.integers(0, 60)))
def test_a_secret_is_masked_however_the_output_is_cut(cuts):
    text = "a s3cr3t-value b\nhttps://me:hunter2@host/ s3cr3t-value"
    log = Log(None, Redactor({"MY_TOKEN": "s3cr3t-value", "TOKENIZER": "https://"}))
    edges = [0, *sorted(cuts), len(text)]
    for start, end in itertools.pairwise(edges):
        log.write(text[start:end])
    log.close()
    assert log.tail == "a *** b\nhttps://***@host/ ***\n"
