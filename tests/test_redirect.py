"""Scripts that say "cuda" run on the `cpu` stack, with real torch and Triton."""

import pytest

SCRIPTS = {
    "spellings": """
        import argparse
        import torch as th
        import torch.cuda as gpu
        from torch.cuda import synchronize
        from torch.cuda.amp import autocast
        import _maker

        parser = argparse.ArgumentParser()
        parser.add_argument("--device", default="cuda", choices=["cuda"])
        device, options = parser.parse_args().device, {"device": "cuda:0"}
        assert th.cuda.is_available() and gpu.device_count() == 1
        th.cuda.manual_seed(0)
        th.set_default_device("cuda")
        made = [
            th.ones(2, device=device), th.ones(2, **options), th.ones(2).cuda(0), th.ones(2).to("cuda", th.half),
            th.ones(2, device=th.device("cuda", th.cuda.current_device())), th.ones(2, device=th.cuda.current_device()),
            th.randn(2, generator=th.Generator("cuda")), th.cuda.FloatTensor([1]), _maker.ones(),
            th.nn.Linear(2, 2).cuda().weight, th.ones(2).cuda(non_blocking=True), th.ones(2).to(device="cuda"),
        ]
        for x in made:
            assert x.is_cuda and x.device.type == "cuda"
        with autocast(), th.cuda.device(0), th.cuda.stream(th.cuda.Stream()):
            assert (th.ones(2, 2) @ th.ones(2, 2)).dtype == th.half
        synchronize()
    """,
    "other_meanings": """
        import torch
        backend = "cuda"
        assert backend.upper() == "CUDA" and dict(kind="cuda")["kind"][0:2] == "cu"
        assert torch.backends.cuda.matmul is not None
        assert not getattr(torch, "cuda").is_available(), "libraries must see the truth"
    """,
    "in_place": """
        import torch
        import triton
        import triton.language as tl

        @triton.jit
        def bump(pointer):
            tl.store(pointer, tl.load(pointer).to(tl.float32) + 1)

        host = torch.zeros(1)
        for moved in host.cuda(), host.to("cuda"):
            bump[(1,)](moved)
            assert moved.item() == host.item() + 1
    """,
    "one_graph": """
        import torch

        @torch.compile(backend="eager", fullgraph=True)
        def f(x):
            y = torch.ones(2, device="cuda") + torch.ones(2).cuda() + x.to("cuda").to(torch.float64)
            return y if x.is_cuda and torch.cuda.is_available() else -y

        assert f(torch.ones(2)).tolist() == [3, 3]
    """,
    "package": "import _made\nassert _made.ones.is_cuda",
    "wrong": "import torch\nassert torch.ones(1).cuda().item() == 2",
    "capability": "import torch\nif torch.cuda.get_device_capability() < (8, 0):\n    raise SystemExit(0)",
}


@pytest.mark.heavy
def test_scripts_from_reports_run_as_they_are(project):
    project.write("repros/_maker.py", "import torch\ndef ones():\n    return torch.ones(2, device='cuda')")
    project.write("repros/_made/__init__.py", "import torch\nones = torch.ones(2, device='cuda')")
    for name, body in SCRIPTS.items():
        project.repro(name, body)
    project.pytest()
    verdicts = {result["repro"]: result["verdict"] for result in project.results()}
    assert verdicts == {**dict.fromkeys(SCRIPTS, "pass"), "wrong": "fail", "capability": "skip"}
