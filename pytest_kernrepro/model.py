"""Defines the frozen types that all other parts of the package share."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import translate
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar

from pytest_kernrepro.guest import wire

Mode = Literal["device", "interpret", "compile"]
#: How many of an autotuner's configurations a compile stack compiles.
Configs = Literal["all", "first"]
Role = Literal["bug", "control", "workaround"]
Verdict = Literal["pass", "xfail", "fixed", "regressed", "fail", "changed", "flaky", "error", "skip"]

#: Every key must hold, and each key's values are alternatives. An empty condition always holds.
Condition = Mapping[str, tuple[str, ...]]

EXIT_SKIP = wire.EXIT_SKIP
DEFAULT_TIMEOUT = 300.0
#: The distributions that any reproducer's behaviour may depend on.
CORE_PACKAGES = ("triton", "torch", "jax", "jaxlib", "numpy")


class KernreproError(Exception):
    """A problem that the user can correct. The message names the file, the place and the remedy."""


def is_green(verdict: Verdict, declared_flaky: bool) -> bool:
    return verdict in ("pass", "xfail", "skip") or (verdict == "flaky" and declared_flaky)


def digest(text: str) -> str:
    """Return a short hash of the text, which is also the name under which the text is stored."""
    return hashlib.sha256(text.encode("utf-8", "backslashreplace")).hexdigest()[:16]


@dataclass(frozen=True)
class Signature:
    """Describes how a bug fails. A run matches it if every part that is given holds."""

    match: tuple[str, ...] = ()
    raises: str | None = None
    signal: str | None = None  # a name such as "SIGABRT"
    exit: int | None = None
    hang: bool = False


@dataclass(frozen=True)
class Entry:
    """Holds one `xfail` table: where a bug is known, and where it is known to be fixed."""

    signature: Signature
    when: Condition = field(default_factory=dict)
    fixed: tuple[Condition, ...] = ()  # alternatives; none means that no fix is known
    cases: tuple[str, ...] = ()  # globs in which only * is special; none means every case whose role is "bug"
    flaky: bool = False
    line: int = 1
    bug: str = field(default="", compare=False)  # its id in results, which outlasts edits of `cases` and `fixed`
    # The rest is only for an entry of an xfail file.
    file: Path | None = None
    prefix: str = ""  # of the node ids of the test file that it is applied to, as in `tests/test_norm.py::`
    title: str = ""
    url: str = ""

    def covers(self, case: Case) -> bool:
        if not self.cases:
            return case.role == "bug"
        return self.names(self.prefix + case.name)

    def names(self, name: str) -> bool:
        """Return whether one of `cases` matches the whole of that name or node id."""
        exact, wildcards = self._matchers
        return name in exact or bool(wildcards and wildcards.match(name))

    @cached_property
    def _matchers(self) -> tuple[frozenset[str], re.Pattern[str] | None]:
        patterns = [translate(re.sub(r"[?\[]", r"[\g<0>]", glob)) for glob in self.cases if "*" in glob]
        return frozenset(self.cases), re.compile("|".join(patterns)) if patterns else None


@dataclass(frozen=True)
class Case:
    """Describes one way to run a script. Its `requires` and `dependencies` add to the script's."""

    name: str = "default"
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    role: Role = "bug"
    requires: Condition = field(default_factory=dict)
    dependencies: tuple[str, ...] = ()  # PEP 508
    timeout: float | None = None
    line: int = 1

    def command(self, script: str) -> str:
        """Return the shell command that runs this case from the folder of a script with that file name."""
        variables = (f"{name}={shlex.quote(value)}" for name, value in self.env.items())
        return " ".join([*variables, shlex.join(["python", script, *self.args])])


@dataclass(frozen=True)
class Repro:
    """Holds a reproducer: one script, and what its header declares."""

    id: str
    path: Path
    source: str  # decoded, with "\n" line ends; valid Python when saved as UTF-8
    title: str = ""
    url: str = ""
    timeout: float = DEFAULT_TIMEOUT
    requires: Condition = field(default_factory=dict)
    dependencies: tuple[str, ...] = ()  # PEP 508
    requires_python: str = ""
    cases: tuple[Case, ...] = (Case(),)
    entries: tuple[Entry, ...] = ()
    as_tests: bool = False  # a command runs its tests, as a suite would, even though it could run them itself

    @property
    def script_name(self) -> str:
        """Return the file name for a copy of `source`, which is plain Python even if the file is a notebook or IR."""
        return f"{self.path.stem}.py"


@dataclass(frozen=True)
class Script:
    """Holds what the results folder keeps of a reproducer."""

    id: str
    title: str
    url: str
    source: str
    hash: str  # of the script and its siblings, leaving out the `xfail` tables
    former_hash: str = ""  # the hash by the first release's rule, which covered fewer files; "" if it equals `hash`
    files: Mapping[str, str] = field(default_factory=dict, compare=False)  # the text of the files that travel with it
    withheld: Mapping[str, str] = field(default_factory=dict, compare=False)  # the `digest` of those that are not kept
    entries: str = ""  # those that an xfail file has for its tests, as JSON
    path: str = ""  # of a test file, from the root of its pytest project


@dataclass(frozen=True)
class Stack:
    """Describes a named environment in which cases run, as the matrix declares it."""

    name: str
    vendor: str
    mode: Mode
    arch: str | None = None  # the target of a compile stack
    python: str | None = None  # None: the host's own, or `python3` behind a launcher
    launcher: tuple[str, ...] = ()
    setup: str = ""
    env: Mapping[str, str] = field(default_factory=dict)
    packages: tuple[str, ...] = ()
    devices: tuple[str, ...] = ()  # none means every visible one
    slots: int = 1
    tags: tuple[str, ...] = ()
    memory: int | None = None  # bytes that one case may hold; None: a share of the machine's
    configs: Configs = "all"
    properties: Mapping[str, str] = field(default_factory=dict)  # of the simulated device, on a stack with no real one
    unskip: str | None = None  # this run ignores the skip marks of tests if their reason has this regex

    @property
    def compiles_first_config_only(self) -> bool:
        return self.mode == "compile" and self.configs == "first"


@dataclass(frozen=True)
class Build:
    """Records the hardware and software that a probe found on a stack.

    A fact is None when it could not be probed, and "" when the stack has no such thing.
    """

    vendor: str
    mode: Mode
    device: str | None = ""
    arch: str | None = ""
    sdk: str | None = ""
    driver: str | None = ""
    python: str = ""
    packages: Mapping[str, str] = field(default_factory=dict)  # canonical name: version
    provides: Mapping[str, str] = field(default_factory=dict)  # {"triton": "3.1.0"} when `flagtree` brings it
    compilers: Mapping[str, str] = field(default_factory=dict)  # a name without its folder: a hash
    switches: Mapping[str, str] = field(default_factory=dict)
    details: Mapping[str, str] = field(default_factory=dict)  # for reports; not part of the id
    properties: Mapping[str, str] = field(default_factory=dict)  # the device properties that the stack sets

    @cached_property
    def id(self) -> str:
        facts = dataclasses.asdict(self)
        del facts["details"]
        if not self.properties:  # so that a build keeps the id that it had before stacks could set any
            del facts["properties"]
        return digest(json.dumps(facts, sort_keys=True))[:12]

    @property
    def label(self) -> str:
        """Return a one-line description: the vendor, the device and the main versions."""
        place = {
            "device": self.device or self.arch or "unknown device",
            "interpret": f"interpreter on {self.arch}" if self.arch else "interpreter",
            "compile": f"compile-only for {'sm_' if self.vendor == 'nvidia' else ''}{self.arch}",
        }[self.mode]
        versions = {"sdk": self.sdk, "driver": self.driver, **{n: self.version(n) for n in ("triton", "torch", "jax")}}
        return ", ".join([f"{self.vendor} {place}", *(f"{name} {value}" for name, value in versions.items() if value)])

    def version(self, distribution: str) -> str | None:
        """Return the installed version, or None if the build lacks that distribution."""
        name = wire.canonical(distribution)
        return self.provides.get(name) or self.packages.get(name)


@dataclass(frozen=True)
class Observation:
    """Records what one run of one case did, before it is judged."""

    exit: int | None = None
    signal: str | None = None
    timed_out: bool = False
    exception: tuple[str, ...] = ()  # the uncaught exception's class and its bases, each as `module.Name`
    message: str = ""  # and its text
    log: str = ""  # stdout and stderr, bounded, with secrets removed
    where: str = ""  # Python's frames at a hang or a fatal signal; signatures never see them
    duration: float = 0.0
    kernels: int | None = None  # how many were compiled, in compile mode
    fault: str = ""  # why this run says nothing about the build; always gives `error`
    ir: str = ""  # the folder where each stage's IR was kept
    kernel: str = ""  # the Triton kernel that was being compiled or interpreted when the run failed
    config: str = ""  # that launch's constants and options, as in "BLOCK=64, num_warps=4"
    exit_calls: tuple[str, ...] = ()  # the calls that led to a failing `sys.exit`, outermost first, as `file:line`

    @property
    def clean(self) -> bool:
        return self.exit == 0 and not self.timed_out and not self.fault

    @property
    def ending(self) -> str:
        """Return how the run ended, in a few words."""
        if self.timed_out:
            return "hang"
        if self.signal:
            return self.signal
        if self.exception:
            return self.exception[0].rpartition(".")[2]
        if self.exit is None:
            return "did not finish"
        return f"exit {self.exit}" if self.exit else "clean exit"


@dataclass(frozen=True)
class Result:
    """Records the verdict on one case on one stack."""

    repro: str
    case: str
    stack: str
    build: str | None  # None when the stack could not be probed
    verdict: Verdict
    role: Role = "bug"
    time: str = ""  # UTC, as 2026-01-31T23:59:59.123Z
    script: str = ""  # `Script.hash`
    reason: str = ""  # one sentence: why it was skipped, what the error was, how the runs disagreed
    entry: int | None = None  # index of the `xfail` entry that decided the verdict
    expected: str = ""  # that entry's signature, in words
    declared_flaky: bool = False
    runs: int = 0  # how often it ran, confirmations included
    lines: tuple[str, ...] = ()  # the identifying lines of the log
    varies: bool = False  # an unknown failure's runs differed in those lines, as they do with random inputs
    observation: Observation | None = None  # of a failing run, where there was one
    configs: Configs = "all"  # "first" when each autotuner compiled only one configuration
    # Only a test's result has the rest. It has `bug` or `signature`, or neither, but never both.
    bug: str = ""  # `Entry.bug` of the entry that it is `xfail`, `fixed`, `regressed` or a green `flaky` under
    bug_title: str = ""
    bug_url: str = ""
    signature: str = ""  # of any other red result, in words, and broad enough for all tests that fail alike
    variants: int = 0  # with either of those: how many tests its function has on this stack, selected or not

    @property
    def green(self) -> bool:
        return is_green(self.verdict, self.declared_flaky)


_Stored = TypeVar("_Stored", Build, Observation, Result, Script)


def from_plain(kind: type[_Stored], data: Mapping[str, Any]) -> _Stored:
    """Rebuild a value from its `dataclasses.asdict` form as read from JSON. Unknown keys are dropped."""
    values = {f.name: data[f.name] for f in dataclasses.fields(kind) if f.name in data}
    values = {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}
    if values.get("observation") is not None:
        values["observation"] = from_plain(Observation, values["observation"])
    return kind(**values)
