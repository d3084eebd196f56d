"""Holds the host's types for a job, for its output, and for the probed stack that it runs on."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pytest_kernrepro.guest.wire import Env as Env
from pytest_kernrepro.guest.wire import Hooks as Hooks
from pytest_kernrepro.guest.wire import Notes, Snapshot
from pytest_kernrepro.model import Build, Observation


@dataclass(frozen=True)
class Card:
    """Names one device that cases can lease."""

    name: str  # as people know it: "0"
    key: str  # the same for every run on the host, whatever its mask: the vendor and a UUID or a physical index
    env: Env = field(default_factory=dict)  # makes it the only visible device; empty when it already is


@dataclass(frozen=True)
class ProbedStack:
    """Holds a stack's build, and says how to run a case on it."""

    build: Build
    env: Env = field(default_factory=dict)
    hooks: Hooks = field(default_factory=Hooks)
    cards: tuple[Card, ...] = ()  # none where there is nothing to lease
    #: A script that exits 0 on a healthy device. It must not need the compiler under test.
    health_check: str = ""
    snapshot: Snapshot | None = None  # of the files that the build was read from


@dataclass(frozen=True)
class Job:
    script: str  # its name among `files`
    files: Mapping[str, str]  # relative path: text
    args: tuple[str, ...] = ()
    env: Env = field(default_factory=dict)  # the stack's and the card's: a warm parent starts with these
    own_env: Mapping[str, str] = field(default_factory=dict)  # the case's
    timeout: float = 60.0
    fresh: bool = False  # a new interpreter, even where a fork would do
    any_parent: bool = False  # also one that has imported more than the script does
    hooks: Hooks = field(default_factory=Hooks)
    watch: tuple[str, ...] = ()  # lines that hold one of these words survive the cutting of a long log
    want_ir: bool = False  # also from a clean run
    starts_clock: bool = False  # a hook does that; else the time limit counts from the end of the leading imports
    likeness: str = ""  # jobs that have the same may be forked from one that has run up to its checkpoint
    imports: tuple[str, ...] | None = None  # what a warm parent may import first; None: the script's leading imports


@dataclass(frozen=True)
class RunOutput:
    observation: Observation
    notes: Notes = field(default_factory=Notes)
    ir: Mapping[str, str] = field(default_factory=dict)  # relative path: text
