"""What the tests of emulation share."""

# Up to 3.4, too large a value becomes fp8's infinity. From 3.6, a load before the start of a view reads zeros.
TRITONS_FAULTS_ON_AMD = {("miscompile", "_through"), ("miscompile", "_copy")}


def run_checks(project, platform, options, expected):
    project.add("small_kernels.py", "emulated_checks.py")
    project.configure(
        tests={"unit": "pytest emulated_checks.py -k 'not stray and not past_the_end'"},
        env={"EXPECTED": expected, "PLATFORM": platform},
    )
    done = project.run(options, platform)
    errors = {(each["kind"], each["kernel"]) for each in done.result["findings"] if each["severity"] == "error"}
    assert errors <= (TRITONS_FAULTS_ON_AMD if expected.startswith("hip") else set()), done.output
    assert done.code == bool(errors), done.output
    assert done.result["device"] == "emulated"
    return set(done.statuses.values())
