"""What the tests of emulation share."""


def run_checks(project, platform, options, expected):
    project.add("small_kernels.py", "emulated_checks.py")
    project.configure(
        tests={"unit": "pytest emulated_checks.py -k 'not stray and not past_the_end'"}, env={"EXPECTED": expected}
    )
    done = project.run(options, platform)
    assert done.code == 0, done.output
    assert done.result["device"] == "emulated"
    return set(done.statuses.values())
