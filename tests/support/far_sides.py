"""Real servers for the launcher tests, each with its own keys, ports and state in a temporary folder."""

import contextlib
import getpass
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import pytest

import pytest_kernrepro

#: The system's Python, which has nothing of ours.
PYTHON = "/usr/bin/python3"


@dataclass
class FarSide:
    folder: Path
    launcher: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)  # for its clients

    def run(self, *command):
        done = subprocess.run(command, env={**os.environ, **self.env}, capture_output=True, timeout=120)
        return done.stdout.decode(errors="replace").strip()


def program(name):
    path = shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin")
    return path or pytest.skip(f"{name} is not installed")


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def processes_with(variable):
    """Each living process that was started with `NAME=value`: its id, and its arguments."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if f"{variable}\0".encode() in (folder / "environ").read_bytes():
                found[int(folder.name)] = (folder / "cmdline").read_bytes().decode().split("\0")
    return found


def _bubblewrap():
    program(PYTHON)
    tried = subprocess.run([program("bwrap"), "--dev-bind", "/", "/", "true"], capture_output=True, text=True)
    if tried.returncode:
        pytest.skip(f"bubblewrap does not run here: {tried.stderr}")
    return program("bwrap")


def _without(hidden):
    """A prefix for a server that must see neither this package nor the `hidden` folder."""
    folders = (hidden, Path(pytest_kernrepro.__file__).parent)
    return [_bubblewrap(), "--dev-bind", "/", "/", *(word for folder in folders for word in ("--tmpfs", str(folder)))]


def _free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextlib.contextmanager
def _far_side():
    with tempfile.TemporaryDirectory(prefix="far-") as name:  # short, since it holds sockets
        os.chmod(name, 0o755)
        Path(name, "tmp").mkdir()
        yield FarSide(Path(name))


@contextlib.contextmanager
def _serving(far, command, ready):
    log = far.folder / f"{len(list(far.folder.glob('*.log')))}.log"
    with log.open("w") as output:
        env = {"PATH": "/usr/sbin:/usr/bin:/bin", **far.env}
        server = subprocess.Popen(command, stdout=output, stderr=output, env=env, cwd="/", start_new_session=True)
    try:
        wait_until(lambda: server.poll() is not None or ready())
        assert server.poll() is None, log.read_text()
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


@contextlib.contextmanager
def ssh(hidden):
    """OpenSSH on the loopback address, with a banner and a login script that prints on both streams."""
    sshd, keygen, client = program("sshd"), program("ssh-keygen"), program("ssh")
    with _far_side() as far:
        folder, [port] = far.folder, _free_ports(1)
        for name in ("host", "user"):
            far.run(keygen, "-q", "-t", "ed25519", "-N", "", "-f", str(folder / name))
        (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
        (folder / "banner").write_text("*** Authorised use only ***\n")
        (folder / "login").write_text(
            "printf '\\033[1mWelcome\\033[0m \\377\\376\\n{\"value\": 1}\\n'\n"
            "echo 'quota: 93%' >&2; printf 'no newline'\n"
            'exec sh -c "$SSH_ORIGINAL_COMMAND"\n'
        )
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
            f"AuthenticationMethods publickey\nStrictModes no\nPidFile none\nPermitUserRC no\nBanner {folder}/banner\n"
            f"SetEnv HOME={folder} TMPDIR={folder}/tmp\nForceCommand sh {folder}/login\n"
        )
        (folder / "ssh_config").write_text(
            f"Host far\nHostName 127.0.0.1\nPort {port}\nIdentityFile {folder}/user\nIdentityAgent none\n"
            f"UserKnownHostsFile {folder}/known\nBatchMode yes\nKexAlgorithms curve25519-sha256\n"
        )
        far.launcher = [client, "-F", str(folder / "ssh_config"), "far"]
        own_run = ["--tmpfs", "/run", "--dir", "/run/sshd"]
        command = [*_without(hidden), *own_run, sshd, "-D", "-e", "-f", str(folder / "sshd_config")]
        with _serving(far, command, lambda: "listening" in (folder / "0.log").read_text()):
            assert far.run(*far.launcher, "echo in").endswith("in"), (folder / "0.log").read_text()
            yield far


_SLURM_CONF = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
PlugStackConfig={folder}/no-plugins
ProctrackType=proctrack/linuxproc
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
SlurmdParameters=config_overrides
TaskProlog={folder}/prolog
NodeName=node NodeHostname={host} NodeAddr=127.0.0.1 CPUs=2
PartitionName=all Nodes=node Default=yes
"""


@contextlib.contextmanager
def slurm(hidden=None):
    """One node with two CPUs, whose prolog prints. Without `hidden` it shares the disk, as a job array needs."""
    munged, controller, node, srun = map(program, ("munged", "slurmctld", "slurmd", "srun"))
    host = socket.gethostname().partition(".")[0]
    if not any(line.startswith("127.") and host in line.split() for line in Path("/etc/hosts").read_text().split("\n")):
        pytest.skip("Slurm listens on the address of this host's name, which is not the loopback address")
    with _far_side() as far, contextlib.ExitStack() as servers:
        folder = far.folder
        conf = _SLURM_CONF.format(host=host, ports=_free_ports(2), user=getpass.getuser(), folder=folder)
        (folder / "slurm.conf").write_text(conf)
        (folder / "prolog").write_text(f"#!/bin/sh\necho print Welcome to the farm\necho export TMPDIR={folder}/tmp\n")
        (folder / "prolog").chmod(0o755)
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        for name in ("state", "spool"):
            (folder / name).mkdir()
        far.launcher, far.env = [srun], {"SLURM_CONF": str(folder / "slurm.conf")}
        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        for command, ready in (
            ([munged, "-F", f"--socket={folder}/munge.socket", *files], (folder / "munge.pid").exists),
            ([controller, "-D"], lambda: "Running as primary" in (folder / "1.log").read_text()),
            (
                [*(_without(hidden) if hidden else ()), node, "-D", "-N", "node"],
                lambda: far.run("sinfo", "-h", "-o", "%t") == "idle",
            ),
        ):
            servers.enter_context(_serving(far, command, ready))
        try:
            yield far
        finally:
            far.run("scancel", "--partition=all")
            wait_until(lambda: not far.run("squeue", "-h"))


@contextlib.contextmanager
def container(hidden):
    """Bubblewrap with every namespace of its own, and nothing of this disk but the system's programs."""
    with _far_side() as far:
        system = [word for path in ("/usr", "/bin", "/lib", "/lib64") for word in ("--ro-bind-try", path, path)]
        far.launcher = [_bubblewrap(), "--unshare-all", "--clearenv", "--setenv", "PATH", "/usr/bin:/bin", *system]
        far.launcher += ["--proc", "/proc", "--dev", "/dev", "--bind", str(far.folder / "tmp"), "/tmp"]
        yield far
