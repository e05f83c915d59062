"""What the tests of bench share."""

# A time that the source decides, with a little noise, so that no test depends on a clock.
BENCH = """
    import json, random
    for name, milliseconds in {"=steady": 1.0, "moving": %s}.items():
        print(json.dumps({"id": name, "value": milliseconds * random.uniform(1, 1.002), "unit": "ms"}))
"""


def with_bench(project, milliseconds, **options):
    bench = {"run": "python -S bench.py", "parser": "json"} | options
    return project.configure(tests={}, benches={"b": bench}).write({"bench.py": BENCH % milliseconds})


def verdicts(done):
    return {change["id"]: change["verdict"] for change in done.result["changes"]}
