"""The idle process that keeps a driver loaded, on a fake card whose driver lists its clients."""

from pathlib import Path

from support.fake_hardware import Machine
from support.far_sides import program

DRIVER = """
#include <stdio.h>
#include <unistd.h>
extern "C" int cuInit(int flags) {
    FILE *clients = fopen("CLIENTS", "a");
    fprintf(clients, "%d\\n", getpid());
    return fclose(clients);
}
"""
FIRST_CLIENT_LIVES = """
import os, time
while not (clients := open("CLIENTS").read().split()):
    time.sleep(0.01)
assert os.path.exists("/proc/" + clients[0]) is LIVES
"""


def test_the_driver_stays_loaded_until_a_case_fails_or_the_run_ends(project):
    clients = project.write("clients", "")
    source = project.write("driver.cc", DRIVER.replace("CLIENTS", str(clients)))
    assert project.run(program("c++"), "-shared", "-fPIC", source, "-o", "libcuda.so.1").returncode == 0
    machine = Machine(project)
    machine.torch("2.8.0", ["NVIDIA A100"], cuda="12.8")
    machine.stack("nvidia", env={"LD_LIBRARY_PATH": str(project.path)})
    check = FIRST_CLIENT_LIVES.replace("CLIENTS", str(clients))
    for name, body in {"a": "", "b": "LIVES = True", "c": "LIVES = True", "d": "1 / 0", "e": "LIVES = False"}.items():
        project.repro(name, "import torch\ntorch.arange(2).cuda()\n" + body + check * bool(body))
    project.pytest(device="it")
    assert list(project.verdicts().values()) == ["pass", "pass", "pass", "fail", "pass"]
    assert not [pid for pid in clients.read_text().split() if Path("/proc", pid).exists()]
