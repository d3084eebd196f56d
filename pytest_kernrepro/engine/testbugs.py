"""Says in a test's result which bug it shows, so that the results of many tests can be counted as one bug."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from pytest_kernrepro.engine.testfiles import OneTest
from pytest_kernrepro.model import Case, Repro, Result
from pytest_kernrepro.rules.globs import function_of
from pytest_kernrepro.rules.signature import describe


def with_variants(tests: Sequence[OneTest]) -> tuple[OneTest, ...]:
    """Tell each test how many its function has. `accept` writes a `*` only where it has seen them all."""
    counts = Counter(function_of(test.name) for test in tests)
    return tuple(replace(test, variants=counts[function_of(test.name)]) for test in tests)


def with_bug(result: Result, repro: Repro, test: Case) -> Result:
    """Name the entry that decided the verdict, or else give a red result the signature by which it is grouped."""
    variants = test.variants if isinstance(test, OneTest) else 0
    if result.entry is not None and (result.verdict in ("xfail", "fixed", "regressed") or result.declared_flaky):
        entry = repro.entries[result.entry]
        title, url = (entry.title, entry.url) if entry.file else (repro.title, repro.url)
        return replace(result, bug=entry.bug, bug_title=title, bug_url=url, variants=variants)
    return result if result.green else replace(result, signature=_signature(result), variants=variants)


def _signature(result: Result) -> str:
    from pytest_kernrepro.logs.derive import derive_broad
    from pytest_kernrepro.logs.patterns import broad_pattern

    if result.verdict == "error" or result.observation is None:
        return f"an error with /{broad_pattern(result.reason)}/"
    return describe(derive_broad(result.observation))
