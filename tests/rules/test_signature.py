"""What a signature must not be found in."""

ENTRY = "[[tool.kernrepro.xfail]]\nmatch = 'wrong sum'"


def test_a_checks_message_in_a_traceback_is_not_the_check_failing(project):
    runs = {
        "known": "return 0",
        "other": "raise KeyError('other')",
        "sick": "raise RuntimeError('CUDA error: uncorrectable ECC error encountered')",
    }
    for name, body in runs.items():
        project.repro(name, f"def run():\n    {body}\nassert run() == 1, 'wrong sum'", ENTRY)
    project.repro("bare", "assert not len('wrong sum')", ENTRY)
    project.pytest()
    verdicts = {result["repro"]: result["verdict"] for result in project.results()}
    assert verdicts == {"known": "xfail", "other": "changed", "sick": "error", "bare": "xfail"}
