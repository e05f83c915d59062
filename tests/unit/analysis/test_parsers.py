import pytest

from fa_ci.analysis.parsers import flash_attn, records, triton
from fa_ci.analysis.parsers import junit as junit_parser
from fa_ci.errors import PackageError
from tests.support.helpers import ROOT
from tests.support.parsers import check_tables


def figures(rows):
    return {(row.id, row.backend, row.metric): row.samples[0] for row in rows}


@pytest.mark.parametrize("version", ["3.1.0", "3.6.0"])
def test_tritons_tables_are_read_from_their_text_alone(version):
    text = (ROOT / f"tests/outputs/perf_report-{version}.txt").read_text()
    check_tables({(row.id, row.backend): (row.unit, *row.samples) for row in triton.parse(text)})


def test_flash_attentions_lines():
    rows = list(
        flash_attn.parse(
            "\n### headdim = 64, seqlen = 512 ###\nCuDNN fwd: 0.250ms, 300.5 TFLOPS\n"
            "FAv2 Python bwd: 2.000ms, 90.0 TFLOPS\n"
        )
    )
    assert figures(rows) == {
        ("headdim=64 seqlen=512", "CuDNN", "forward time"): 0.25,
        ("headdim=64 seqlen=512", "CuDNN", "forward throughput"): 300.5,
        ("headdim=64 seqlen=512", "FA Python", "backward time"): 2.0,
        ("headdim=64 seqlen=512", "FA Python", "backward throughput"): 90.0,
    }
    assert [row.backend for row in rows if row.is_judged] == ["FA Python"]


def test_flash_attentions_tables():
    text = """Benchmarking hdim 64
        =======
          FWD (ms / TFLOPS / MFU% / TBs / BW%)
        =======
           hdim causal batch seqlen    FA2                     FA4
        -------
        192-128   True     4   8192      —  1.25/900/40.0%/0.5/6.0%
          BWD (ms / TFLOPS)
           hdim causal batch seqlen_q seqlen_kv    FA3
             64  False     2        1      4096  7.50/12
    """
    found = figures(flash_attn.parse(text))
    assert found["hdim=192-128 causal=True batch=4 seqlen=8192", "FA4", "forward share of peak"] == 40
    assert found["hdim=64 causal=False batch=2 seqlen_q=1 seqlen_kv=4096", "FA3", "backward time"] == 7.5
    assert len(found) == 4 + 2


def test_json_is_found_among_other_output():
    text = 'warming up {\n{"step": 1}\n{"id": "a", "value": 2, "unit": "ms"}\n'
    text += '[\n {"name": "b", "samples": [3, 4], "unit": "GB/s"}]'
    assert [(row.id, row.samples, row.higher_is_better) for row in records.parse(text)] == [
        ("a", [2], False),
        ("b", [3, 4], True),
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ('{"id": "a", "value": "2", "unit": "ms"}', "`value`"),
        ('{"id": "a", "value": NaN, "unit": "ms"}', "finite"),
        ('{"id": "a", "samples": [], "unit": "ms"}', "no sample"),
        ('{"id": "a", "value": 2, "unit": "points"}', "higher_is_better"),
    ],
)
def test_a_bad_json_row_is_explained(row, message):
    with pytest.raises(ValueError, match=message):
        list(records.parse(row))


@pytest.mark.parametrize(
    ("text", "message"), [("<a>" * 101, "100 deep"), ('<!DOCTYPE a [<!ENTITY e "e">]><a/>', "Entit")]
)
def test_a_junit_file_past_a_limit_is_refused(tmp_path, text, message):
    (tmp_path / "junit.xml").write_text(text)
    with pytest.raises(PackageError, match=message):
        list(junit_parser.read(tmp_path / "junit.xml"))
