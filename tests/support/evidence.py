"""Replays a file from `kernrepro doctor --evidence` through today's probe and today's headers."""

from pytest_kernrepro import corpus, vendors
from pytest_kernrepro.engine.probe import probe
from pytest_kernrepro.logs import faults
from pytest_kernrepro.model import KernreproError, Result, Stack, from_plain
from pytest_kernrepro.rules import signature, verdict


class RecordedGuest:
    """Gives each probe the answer that the real stack gave."""

    def __init__(self, readings):
        self.readings = {reading["probe"]: reading for reading in readings}

    def probes(self, **options):
        return self

    def __getattr__(self, name):
        reading = self.readings[name]
        if "error" in reading:
            raise KernreproError(reading["error"])
        return lambda *args: reading["answer"]


def probed(evidence):
    """Return what the probe makes of the readings. It raises as it would on that machine."""
    return probe(Stack("replayed", **evidence["stack"]), RecordedGuest(evidence["readings"]))


def verdicts(evidence, repros):
    """Judge each recorded run by the headers in the folder `repros`. One run cannot show `flaky`."""
    build, found = probed(evidence).build, {}
    for result in (from_plain(Result, line) for line in evidence["results"]):
        seen = result.observation
        if seen and result.verdict != "flaky":
            repro = corpus.load(repros / f"{result.repro}.py", result.repro, vendors.distributions())
            [case] = (case for case in repro.cases if case.name == result.case)
            fault = None if seen.clean else faults.classify(signature.text_of(seen), build.vendor, mode=build.mode)
            why = fault.meaning if fault and fault.kind in ("machine", "limit") else ""
            expected = verdict.expected_failures(repro, case, build, "replayed")
            found[f"{result.repro}::{result.case}"] = verdict.judge(seen, expected, why).verdict
    return found
