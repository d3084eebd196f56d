"""Defines what the queries know of the result files without opening them again."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import NamedTuple

from pytest_kernrepro.model import Configs, Role, Verdict, is_green

#: A reproducer's id and a case's name.
Key = tuple[str, str]
DAY = 86400.0
CLEAN = frozenset({"pass", "fixed"})
FAILING = frozenset({"xfail", "regressed", "fail", "changed"})
#: The verdicts that say how the build behaved, which `error` and `skip` do not.
OBSERVED = CLEAN | FAILING | {"flaky"}


class State(NamedTuple):
    """The part of a result that repeats night after night, and so is stored once."""

    repro: str
    case: str
    verdict: Verdict
    role: Role
    declared_flaky: bool
    script: str  # `Script.hash`
    source: str  # the name of the stored source
    title: str
    url: str
    ending: str
    expected: str
    failure_checksum: int  # a checksum of the identifying lines, for a failure that no signature describes
    configs: Configs
    former_script: str | None  # `Script.former_hash`; None in the first release's files, where that is `script`
    kernel: str  # the kernel that failed, where that is known
    config: str  # and its launch's constants and options
    bug: str  # this and the rest are those of `Result`
    bug_title: str
    bug_url: str
    signature: str

    @property
    def failed_kernel(self) -> str:
        return kernel_in_words(self.kernel, self.config)

    @property
    def partial(self) -> bool:
        """Whether it found no failure but compiled only each autotuner's first configuration, which proves little."""
        return self.configs == "first" and self.verdict in ("pass", "fixed", "skip")

    @property
    def name(self) -> str:
        return f"{self.repro}::{self.case}"

    @property
    def red(self) -> bool:
        return not is_green(self.verdict, self.declared_flaky)

    @property
    def outcome(self) -> str:
        return f"{self.verdict} ({self.ending})" if self.verdict in FAILING and self.ending else self.verdict


@dataclass(frozen=True, eq=False)
class ResultBatch:
    """The results that one file holds for one stack and build."""

    file: str  # from the results folder
    run: str
    stack: str
    build: str | None
    time: float  # of its first result
    states: Sequence[int]  # indexes into `History.states`
    offsets: Sequence[int]  # of the lines in the file
    track: str = ""  # the stack's name, followed by the hardware if that name has stood for several kinds
    build_key: str | None = None  # compare builds by this: the id, or the new id that hashing more files gave it
    misdated: bool = False  # its file is dated in the future, so `time` is made up and its real order is unknown


class BuildSummary(NamedTuple):
    """The facts of a build's line that decide which results belong to one track."""

    offset: int  # of the line
    vendor: str
    device: str | None
    arch: str | None
    former_ids: list[str]  # one for each earlier rule of `hashing_rules`


class ResultRef(NamedTuple):
    """A reference to one result. `History.result` reads the rest of it."""

    batch: ResultBatch
    state: State
    offset: int


@dataclass(frozen=True)
class RunShard:
    """One shard of a run, as one writer wrote it. A run that was not split has a single shard."""

    file: str
    token: str  # the same in every copy of the file
    run: str
    time: float
    k_of_n: tuple[int, int] | None  # None if the run was not split
    finished: bool  # every selected case has its result
    whole: bool  # and every case was selected
    builds: Mapping[str, BuildSummary]  # by id
    errors: Mapping[str, str]  # stack: why it could not be probed
    batches: tuple[ResultBatch, ...]
    notes: Mapping[str, Sequence[int]]  # for each of `lines.NOTES` that it has, the offsets of those lines

    @property
    def size(self) -> int:
        return sum(len(batch.states) for batch in self.batches)

    @property
    def stacks(self) -> set[str]:
        """The stacks that it tried."""
        return {batch.stack for batch in self.batches} | set(self.errors)


def kernel_in_words(kernel: str, config: str) -> str:
    return f"{kernel}({config})" if kernel and config else kernel


def seconds(time: str) -> float | None:
    """Return an ISO 8601 time as seconds since 1970, or None if it is not one. With no zone it is UTC."""
    try:
        moment = datetime.fromisoformat(time.replace("Z", "+00:00"))
    except ValueError:
        return None
    if not 1970 <= moment.year < 9000:
        return None
    return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()
