from fa_ci.records.events import Finished, Found
from fa_ci.records.result import Evidence, Finding, Omission
from fa_ci.records.secrets import Redactor

SECRET = "a-long-password"


def test_free_text_is_masked_at_any_depth_and_ids_stay_whole():
    redact = Redactor({"MY_TOKEN": SECRET})
    evidence = [Evidence(cause=SECRET, statement=f"log_in('{SECRET}')")]
    found = redact.within(Found(Finding("race", "error", "kernel", "a.py:1", SECRET, test=SECRET, evidence=evidence)))
    assert SECRET not in found.as_json()
    assert redact.within(Omission("no-history", {"why": f"https://me:{SECRET}@host"})).facts == {
        "why": "https://***@host"
    }
    finished = redact.within(Finished(f"test_it[{SECRET}]", "failed", 0, message=SECRET))
    assert (finished.id, finished.message) == (f"test_it[{SECRET}]", "***")
