"""Proposes edits to an xfail file from the results of the tests that it is for. One entry stands for one bug."""

from __future__ import annotations

from collections.abc import Collection

from pytest_kernrepro.corpus import xfail_file
from pytest_kernrepro.corpus.xfail_file import XfailFile
from pytest_kernrepro.tools.accept.propose import Proposal
from pytest_kernrepro.tools.accept.suite import failures, fixes
from pytest_kernrepro.tools.accept.suite.draft import Draft
from pytest_kernrepro.tools.accept.suite.results import SuiteResults


def propose(file: XfailFile, results: SuiteResults, stacks: Collection[str] | None) -> Proposal:
    """Edit the file for the red results on those stacks that it does not yet explain, or give the reasons not to."""
    draft = Draft(file)
    red = results.confirmed_red(stacks, draft)
    # Fixes come first: they may split entries, which new failures are then compared with.
    fixes.accept(draft, results, [test for test in red if test.ref.state.verdict == "fixed"])
    failing = [test for test in red if test.ref.state.verdict != "fixed" and results.takes_new_entries(test)]
    failures.accept(draft, results, failing)
    return Proposal(file.path, file.text, draft.file.text, xfail_file.save, draft.accepted, draft.refused)
