"""Names and types all that the host and the guest say to each other. It travels as JSON, so tuples arrive as lists.

The host sends the guest's source, so both always have the same version of this file. Every case's process loads it.
"""

from __future__ import annotations

import importlib
import re
from types import ModuleType
from typing import TYPE_CHECKING, Any, Dict, Literal, Mapping, Optional, Protocol, Sequence, Tuple

if TYPE_CHECKING:
    from typing import TypedDict
else:

    class TypedDict:
        """Takes the place of typing's, which would spend milliseconds of each case compiling the annotations."""

        def __init_subclass__(cls, total: bool = True) -> None:
            pass

        def __new__(cls, **items: Any) -> Any:
            return items


#: Starts each line that the guest sends, to tell it from login banners and other noise.
MARK = "@kernrepro/1 "
#: The seconds after which an idle guest leaves. A host behind a cut cable never closes its stdin.
PATIENCE = 600.0
#: The exit status by which a script says that it cannot run here.
EXIT_SKIP = 77
#: The folder, in a case's working folder, that holds the project's files behind a launcher.
SENT_FOLDER = "_project"
#: Starts the line of the log which says that the test's own `xfail` covers its failure.
EXPECTED_FAILURE = "kernrepro: the test expects to fail."
#: Words of the faults that are limits of a stack with no device. They skip a test, whose author could not foresee them.
ON_PROCESSOR, NEEDS_VALUES = "this stack keeps tensors on the processor", "needs values that no kernel computed"
#: Starts the name of the mark that a test gets in place of a `skip`. The reason follows, quoted as in a URL.
UNSKIPPED = "unskipped-"

#: What the folder of a command's process holds: its records, those that are written ahead, and its hooks' files.
RECORDS, UNFINISHED, FILES = "records", "unfinished", "files"

#: `Build.compilers` holds a source tree's hash under one of these words, a space and the package's name.
CHECKOUT, EDITABLE, PATCHED = "checkout", "editable", "patched"
#: The key in `Build.details` that lists the trees. A build that was recorded before we looked for any lacks it.
TREES_LOOKED_FOR = "source trees"
#: Likewise: starts the names of the files that compilers use, and is the key in `Build.details` that counts them.
SUPPORT, SUPPORT_LOOKED_FOR = "support ", "support files"
#: These variables hold a vendor's `caches` and `helpers`, separated by blanks.
DRIVER_CACHES, LAUNCHER_FILES = "KERNREPRO_DRIVER_CACHES", "KERNREPRO_LAUNCHER_FILES"
#: Likewise its `driver_start`.
DRIVER_START = "KERNREPRO_DRIVER_START"
#: Likewise: installed packages that a hook stands in for, and that a warm parent therefore must not hold.
REPLACED_PACKAGES = "KERNREPRO_REPLACED_PACKAGES"

#: The module of each probe, and of each hook whose module is not `hooks.NAME`.
MODULES = {
    "one_test": "hooks.testing.one_test",
    "own_tests": "hooks.testing.own_tests",
    "find_pytest": "hooks.testing.one_test",
    "job_checks": "hooks.compiling.unknowns.in_command",
    "recording": "hooks.capture.recording",
    "calibration": "hooks.capture.recording.calibration",
    "survey": "probes.survey",
    "source_hashes": "probes.survey",
    "inspect_machine": "probes.machine",
    "torch_devices": "probes.devices",
    "jax_devices": "probes.devices",
    "triton_devices": "probes.devices",
    "published_versions": "probes.releases",
    "wheels_in": "probes.releases",
    "project_files": "probes.trees",
    "private_names": "probes.whoami",
    "cached_overlays": "common.packages",
}

#: The variables to set in a case's process. None removes one.
Env = Mapping[str, Optional[str]]
#: Checksums of the file times at each of the "folders" of `sys.path`, and at each of the "trees" and compilers.
Snapshot = Dict[str, Dict[str, str]]
#: A file, the first and last line in it, and perhaps a name or constant that must be loaded there.
Site = Tuple[str, int, int, Any]
#: How a script used a path: it missed a file, searched with a glob, listed a folder, or made one.
Lookup = Literal["file", "glob", "listing", "made"]


def module_of(name: str) -> ModuleType:
    """Import the hook or probe that the host has named."""
    return importlib.import_module("." + MODULES.get(name, f"hooks.{name}"), __package__)


def is_tree(name: str) -> bool:
    """Return whether a key of `Build.compilers` names a source tree."""
    return name.startswith((f"{CHECKOUT} ", f"{EDITABLE} ", f"{PATCHED} "))


def names_device(text: str, kind: str) -> bool:
    """Return whether the text names a kind of torch device, as `torch_npu` does and `input` does not."""
    return bool(re.search(rf"(?<![^\W_]){re.escape(kind)}(?![^\W_])", text))


def canonical(distribution: str) -> str:
    """Return a distribution's name as `Build.packages` and conditions spell it (PEP 503)."""
    return re.sub(r"[-_.]+", "-", distribution).lower()


class Agent(Protocol):
    """Lists the requests that the guest's agent answers, one at a time."""

    def run(self, job: Job) -> JobReply: ...
    def take_turn(self, job: Job, is_first: bool) -> JobReply | None: ...
    def finish_shared(self) -> JobReply | None: ...
    def stop_shared(self) -> None: ...
    def prepare(self, env: Env, preload: Sequence[str], deferred: Sequence[str]) -> None: ...
    def provide(self, requirements: Sequence[str]) -> str: ...
    def changed(self, snapshot: Snapshot) -> str: ...
    def holds_files(self, root: str, digests: Mapping[str, str]) -> bool: ...
    def acquire(self, keys: list[str], slots: int, run: str) -> LeaseReply: ...
    def release(self) -> None: ...
    def set_aside(self, key: str, run: str, why: str) -> None: ...
    def command(self, request: Request) -> Any: ...


class Commands(Protocol):
    """Lists the requests that `Agent.command` passes on. They serve a user's command, and bytes travel as Base64."""

    def hold(self, keys: Sequence[str], slots: int, run: str) -> None: ...
    def place(self, changes: Env) -> CommandPlace: ...
    def start(self, command: Command, folder: str) -> None: ...
    def poll(self, signals: Sequence[int]) -> tuple[list[str], Activity, int | None]: ...
    def written(self) -> list[str]: ...
    def read(self, path: str, offset: int) -> str: ...
    def finish(self) -> None: ...


class CommandPlace(TypedDict):
    """Describes a stack to a command that runs on it."""

    env: dict[str, str]
    python: str


class Command(TypedDict):
    """Asks for a user's command, with these hooks in each of its Python processes."""

    argv: Sequence[str]
    env: Mapping[str, str]
    python: str  # what the word `python` must run; "" leaves that to `PATH`
    hooks: Hooks
    empty_caches: bool


class Activity(TypedDict):
    """Shows whether a running command gets anywhere."""

    pulse: int  # changes with every launch
    busy: list[tuple[str, float]]  # the title and the seconds of each step that is written ahead and has not ended


class Probes(Protocol):
    """Lists the questions about a stack. Each is a function of a module in `MODULES`, and gets a process of its own."""

    def survey(self, variables: Sequence[str], compilers: Sequence[str], support: Sequence[str] | None) -> Survey: ...
    def source_hashes(self) -> dict[str, str]: ...
    def inspect_machine(
        self, sdk: Mapping[str, Any], files: Sequence[str], tools: Mapping[str, Sequence[str]]
    ) -> Machine: ...
    def torch_devices(self, device: str, extension: str, attributes: Sequence[str]) -> Devices: ...
    def jax_devices(self) -> Devices: ...
    def triton_devices(self, driver: str) -> Devices: ...
    def published_versions(self, name: str, prereleases: bool) -> tuple[list[str], str]: ...
    def wheels_in(self, folder: str) -> list[str]: ...
    def project_files(self, path: str, configs: Sequence[str], limit: int) -> dict[str, str] | None: ...
    def private_names(self) -> dict[str, list[str]]: ...
    def cached_overlays(self, clear: list[str] | None) -> list[dict[str, Any]]: ...
    def find_pytest(self) -> str: ...


class Request(TypedDict):
    """Calls a method of `Agent`, `Commands` or `Probes`."""

    name: str
    args: Sequence[Any]
    kwargs: Mapping[str, Any]


class Message(TypedDict, total=False):
    """Holds one line from the guest, with one of these keys. A `value` or an `error` answers the request."""

    hello: bool  # its Python has started, and waits for the guest's source
    alive: bool  # the host answers with an empty line
    progress: str
    value: Any
    error: str


class Job(TypedDict):
    """Asks for one process. `engine.jobs.Job` explains the keys that have no comment."""

    script: str
    files: Mapping[str, str]
    args: Sequence[str]
    env: Env
    own_env: Mapping[str, str]
    timeout: float
    fresh: bool
    any_parent: bool
    hooks: Hooks
    watch: Sequence[str]
    want_ir: bool
    starts_clock: bool
    likeness: str
    memory: int | None  # in bytes; None allows half of the machine's
    preload: Sequence[str]  # the script's leading imports
    deferred: Sequence[str]  # what a warm parent also imports, if it safely can; `.NAME` is that hook's `load`
    probe: Request | None  # runs in place of a script


class JobReply(TypedDict):
    observation: Observation
    notes: Notes
    ir: dict[str, str]


class LeaseReply(TypedDict, total=False):
    key: str  # the device that the guest now holds
    aside: dict[str, str]  # why each device was set aside, when none is left


class Survey(TypedDict):
    python: str
    packages: dict[str, str]
    provides: dict[str, str]
    compilers: dict[str, str]
    details: dict[str, str]
    modules: list[str]  # those of torch, Triton and JAX that can be imported
    env: dict[str, str]
    machine: str
    processor: str


class Machine(TypedDict):
    root: str  # the SDK's folder
    env: dict[str, str]  # what cases need in order to use the SDK, unless the user has seen to that
    files: dict[str, str]
    tools: dict[str, str]
    hung: list[str]  # the tools that did not answer


class Devices(TypedDict, total=False):
    devices: list[dict[str, str]]  # the fields of each `vendors.base.Device`
    marks: list[str]
    attributes: dict[str, str]
    problem: str


class NoSettings(TypedDict):
    pass


class DeviceGuardSettings(TypedDict):
    title: str
    device: str
    extension: str
    triton_driver: str
    torch_is_blind: bool  # only JAX sees the device
    markers: Sequence[tuple[str, str]]  # each vendor's title, and the pattern of its marks
    jax_marks: Sequence[str]


class CardSettings(TypedDict):
    kind: str  # torch's name for such a device: "cuda" or "npu"
    properties: Mapping[str, Any]  # under the names that `torch.cuda.get_device_properties` uses
    torch_version: Mapping[str, str | None]  # defaults for the attributes of `torch.version`; None unsets one


class DeviceSettings(TypedDict):
    card: CardSettings
    mode: str
    extensions: Mapping[str, str]  # for each kind of device, the package that adds it to torch
    answers: Mapping[str, Mapping[str, Any]]  # for each of those packages, its `Vendor.extension_answers`
    tools: Sequence[str]  # the programs and the driver libraries by which a script may look for a card
    libraries: Sequence[str]
    in_command: bool  # the process belongs to a user's command, so its sources may lie anywhere


class RedirectSettings(TypedDict):
    device: str
    always: bool  # even if no file of the case names "cuda", as one that comes later may


class CompileTarget(TypedDict):
    """Describes what is compiled for. `vendors.Compile` explains the keys that have no comment."""

    card: CardSettings
    vendor: str  # only for messages
    arch: str  # the stack's
    label: str
    configs: str  # "all" or "first": how many of an autotuner's configurations are compiled
    memory: int | None  # the stack's, in bytes, which limits how many compiles run at once
    backend: str
    target: str
    target_class: str
    target_fields: Mapping[str, Any]  # all of them, for this architecture
    triton_driver: str  # the vendor's, which a script may activate by itself
    driver_answers: Mapping[str, Any]
    driver_methods: Sequence[str]
    torch_attributes: Mapping[str, Any]
    loader: Sequence[str]  # its command, if the stack has one that knows this architecture
    resources: Mapping[str, tuple[str, str, int]]
    adapters: Sequence[str]  # those that serve this architecture


class OverridesSettings(TypedDict):
    values: Mapping[str, Any]  # what launches get in place of the script's own options and arguments
    names: Sequence[str]  # those whose own values are noted
    options: Sequence[str]  # the launch options to assume if the backend does not list its own


class InventorySettings(TypedDict):
    target: CompileTarget | None  # None on a real device
    timeout: float  # for one compile
    variables: Sequence[str] | None  # as in `CaptureSettings`; None if no reproducers will be written


class TracingSettings(TypedDict):
    goals: Sequence[Sequence[Site]]  # a goal is reached at any one of its sites
    handled: Sequence[Site]  # where the script may catch a failure
    kernel: str  # whose launch is noted
    events: int  # after so many, `sys.settrace` is switched off


class TestFilePlace(TypedDict):
    root: str | None  # the project's, from which the other paths start; None if its files are in `SENT_FOLDER`
    file: str
    helpers: str  # the folder whose modules are compiled as the test file is
    folder: str  # where pytest starts


class OneTestSettings(TestFilePlace):
    test: str | None  # None lists the file's tests, and runs none
    suite: str | None  # a folder through which pytest must find the file
    compiling: bool
    shared: bool  # the process takes further jobs
    next: tuple[str, str] | None  # the file and the test that it will probably be given next


class UnskipSettings(TypedDict):
    pattern: str  # a regex, to be found in the reasons of the marks to ignore


class OwnTestsSettings(TypedDict):
    uncalled: bool  # the script defines tests, and may never run them
    drops_status: bool  # it ignores what `pytest.main` returns


class RecordingSettings(TypedDict):
    kernels: Sequence[str]  # globs for their names
    variables: Sequence[str]  # as for `capture`


class CalibrationSettings(TypedDict):
    """Describes a recording's script. `corpus.from_launch.comparison.Traits` explains the keys that have no comment."""

    launch: Any  # a `common.launch_record.LaunchRecord`
    folder: str  # that of its data
    may_use_tf32: bool
    has_atomics: bool
    in_any_order: Sequence[str]


class CaptureSettings(TypedDict):
    variables: Sequence[str]  # globs for the names of the variables that change what is compiled
    synchronise: bool  # wait for the device after each launch, so that a fault shows in the launch that caused it
    data: Literal["none", "indices", "all"]  # which tensors' values are saved ahead of a synchronised launch
    kernel: str  # only this kernel's values are saved; "" means every kernel's


class Hooks(TypedDict, total=False):
    """Names the hooks to install in a case's process, in order, with their settings."""

    device_guard: DeviceGuardSettings
    device: DeviceSettings
    redirect: RedirectSettings
    compiling: CompileTarget
    interpreting: CardSettings
    overrides: OverridesSettings
    inventory: InventorySettings
    tracing: TracingSettings
    one_test: OneTestSettings
    own_tests: OwnTestsSettings
    unskip: UnskipSettings
    kernel_activity: NoSettings
    file_lookups: NoSettings
    lost_failures: NoSettings
    recording: RecordingSettings
    calibration: CalibrationSettings
    capture: CaptureSettings
    job_checks: NoSettings
    # These three names are public, since `Vendor.hooks` may hold them.
    devicelogs: NoSettings
    lastlaunch: NoSettings
    valuechecks: NoSettings


class Raised(TypedDict, total=False):
    exception: list[str]
    message: str


class Ending(Raised, total=False):
    exit: int
    signal: str
    timed_out: bool


class Observation(Ending, total=False):
    """Holds the fields of `model.Observation` that the guest knows."""

    log: str
    where: str
    duration: float
    kernels: int | None
    fault: str
    kernel: str
    config: str
    exit_calls: list[str]


class LostFailure(Ending, total=False):
    """Describes a failure that the exit status may not tell of."""

    how: Literal["caught", "thread", "future", "exit", "child", "python child", "status"]
    file: str  # where it may have been caught
    line: int
    is_own: bool  # the script itself raised it


class ListedTest(TypedDict):
    name: str
    line: int
    marks: list[str]


class Notes(Raised, total=False):
    """Holds what a case's process tells beside its status and output. The last value of a key wins, unless noted."""

    # The agent folds these, and the uncaught exception, into the observation.
    fault: str  # why the run proves nothing about the build; the first one wins
    fault_if_it_fails: str
    kernels: int  # how many were compiled
    exit_calls: list[str]
    busy_with: dict[str, str] | None  # the `kernel` and `config` that are being compiled or interpreted
    failed_in: dict[str, str]  # those of a launch that raised, with words of its `error`
    unfinished: dict[str, bool]  # adds up: true for each compile in a forked child until it has ended well
    # The host reads these.
    stuck: bool  # a process of the case would not die
    value: Any  # a probe's answer
    snapshot: Snapshot  # of the files that a survey's answer rests on
    asserts_off: bool
    lost: dict[str, LostFailure]  # adds up
    sought: list[tuple[Lookup, str]]  # adds up: globs, relative to the script's folder
    reached: list[int]  # adds up: the indices of the goals
    tracing_stopped: bool  # so a goal may have been reached unseen
    kernel_launched: bool
    guess: str  # how a guessed value may have kept a launch from happening
    unlike_card: str  # why a card may get other kernels; the agent makes it the fault of a run that fails
    launched: dict[str, list[Any]]  # the script's own values for each of the `names` that a launch had
    launch: Any  # the `launch_record.LaunchRecord` of the last one that began, or None
    calibrated: dict[str, str]  # the files that complete a recording's data, in Base64
    checked: bool  # a value check followed each kernel's first launch
    check_failed: bool  # even if the script caught it
    tests: list[ListedTest]
    collected: bool  # pytest got through the test's file
    concluded: bool  # and came back from the test
    cannot_run: str  # the first limit that a test met in a shared process
    spoiled: bool  # that process must run no further test
    only_alone: bool  # this test's outcome there says nothing
    shared_lives: bool  # the process waits for another job
