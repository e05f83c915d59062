"""`planted_bugs.py MODULE API SOURCE [PRECISION]`: prints a case of the quick tier that finds each bug.

SOURCE is the module that holds the bugs. Under the name "", it prints the first case that does not pass with no bug.
"""

import importlib
import json
import re
import sys
from pathlib import Path

from fa_ci.worker.apis.table import open_adapter
from fa_ci.worker.conformance import choosing, memory
from fa_ci.worker.conformance.judge import Judge

NOT_WRONG_RESULTS = {"crash", "hang", "no-softcap"}

sys.path.append(str(Path(__file__).with_name("serving")))
module, api, source_name, *precision = sys.argv[1:]
source, adapter = importlib.import_module(source_name), open_adapter(module, api)
lines = [line for line in Path(source.__file__).read_text().splitlines() if "BUG" in line and "environ" not in line]
bugs = {name for line in lines for name in re.findall(r'(?:BUG [!=]= |[{,] ?)"([\w-]+)"', line)} - NOT_WRONG_RESULTS
memory.poison_fresh_memory()
judge = Judge(adapter, "cpu", precision=precision[0] if precision else None)
cases = choosing.cases(adapter, "quick", ["freed-pages"] if source_name == "serving_core" else [])
if source_name == "serving_core":
    cases.reverse()  # the cases for its bugs come last
found = {"": next((case.id for case in cases if judge(case).status != "passed"), None)}
for source.BUG in sorted(bugs):
    words = source.BUG.split("-")
    likeliest_first = sorted(cases, key=lambda case: -sum(word in f"{case.id} {case.features()}" for word in words))
    found[source.BUG] = next((case.id for case in likeliest_first if judge(case).status == "failed"), None)
print(json.dumps(found))
