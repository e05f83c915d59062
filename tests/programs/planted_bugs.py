"""Prints, for each bug of `plain_attention`, the first case of a tier that fails on it."""

import json
import re
import sys
from pathlib import Path

import plain_attention

from fa_ci.worker.conformance import catalogue, memory
from fa_ci.worker.conformance.judge import Judge

NOT_WRONG_RESULTS = {"crash", "hang", "no-softcap"}

bugs = set(re.findall(r'BUG [!=]= "([\w-]+)"', Path(plain_attention.__file__).read_text())) - NOT_WRONG_RESULTS
memory.poison_fresh_memory()
judge, cases, found = Judge(plain_attention, "cpu", ()), catalogue.cases("flash-attn", sys.argv[1]), {}
found[""] = next((case.id for case in cases if judge(case)[0] != "passed"), None)  # with no bug, all must pass
for plain_attention.BUG in sorted(bugs):
    found[plain_attention.BUG] = next((case.id for case in cases if judge(case)[0] == "failed"), None)
print(json.dumps(found))
