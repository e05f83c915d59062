"""What the tests of emulation share."""


def run_checks(project, platform, options, expected):
    project.add("small_kernels.py", "emulated_checks.py")
    project.configure(
        tests={"unit": "pytest emulated_checks.py -k 'not stray and not past_the_end'"}, env={"EXPECTED": expected}
    )
    done = project.run(options, platform)
    # For AMD, older releases turn too large a value into fp8's infinity, and later ones into its largest value.
    errors = [(each["kind"], each["kernel"]) for each in done.result["findings"] if each["severity"] == "error"]
    assert errors in ([], [("miscompile", "_through")]), done.output
    assert done.code == len(errors), done.output
    assert done.result["device"] == "emulated"
    return set(done.statuses.values())
