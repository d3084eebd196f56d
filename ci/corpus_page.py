"""Writes docs/corpus.md from the reproducers' headers, the files in tests/repros/seen and the runs in recorded/."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import tomlkit

from pytest_kernrepro import corpus, vendors
from pytest_kernrepro.history.folder import load
from pytest_kernrepro.model import Repro

ROOT = Path(__file__).resolve().parent.parent
REPROS = ROOT / "repros"
SEEN = "tests/repros/seen"
PAGE = "docs/corpus.md"

TEMPLATE = """\
<!-- Written by `python ci/corpus_page.py`. Edit the headers, tests/repros/seen/ or that script. -->
# The corpus

[Notes](#notes) · [Adding a bug](#adding-a-bug) · [Checking the table](#checking-the-table)

This page lists every reproducer in `repros/`, and where its bug was seen. [Reproducers](reproducers.md) shows how to
write another. A title links to the public report from whose facts the script was written. A bug for which no report was
found links to its post in [`posts/`](../posts), which is ready to send to the vendor.

- **Where** is a GPU (`H100`, `H200`), a real compiler with no device (`sm_90`, `gfx942`, `pvc`, `Ascend910B4`),
  Triton's interpreter, or the CPU (x86-64). On a compiler alone, "fixed" means only that
  [the kernel compiles](modes.md) and passes the script's checks on the generated code.
- **Fails on** gives the first and the last release that were seen to fail.
- **Fixed in** gives the first later release that was seen to pass. The newest releases tried are Triton 3.9.0,
  JAX 0.12.2 and torch 2.13.0; on a GPU they are JAX 0.11.2 and torch 2.11.0. Of Intel's and Ascend's Triton, only
  triton-xpu 3.3.0b1 and triton-ascend 3.2.0 were run, so look for a later fix before you send a post about them.

| Reproducer | Bug | Where | Fails on | Fixed in |
|---|---|---|---|---|
{bugs}

[`recorded/`](../recorded) holds runs of the whole corpus on `cpu` and on each `nogpu` stack, and of a part on an H100.
In them, {recorded} of the {total} reproducers fail in their known way. The others need hardware, or a release that
those stacks lack. The folder has no run on the H200, so for that card the table above is the only record.

## Notes

A reproducer runs only where its result means something. One that only computes wrong values is skipped on compile
stacks, where no values exist. Most require the vendors on which their bug was seen: to learn whether another vendor has
the bug too, add that vendor to the header's `requires`.

Some bugs do not show every time, or on every processor. Their entries say `flaky = true`, so a clean run is a green
`flaky`, and never `fixed`. They are {flaky}.

| Reproducer | Note |
|---|---|
{notes}

## Adding a bug

1. Put the script in the folder of `repros/` for its vendor or framework. `triton/` is for bugs that several of Triton's
   backends share.
2. Add a table named after its id to that folder's file in `tests/repros/seen/`.
3. If it has no public report, run `kernrepro report ID --device=STACK --out DIR`, fill in what is marked `TODO`, and
   keep `DIR/github.md` as `posts/ID.md`.
4. Run `python ci/corpus_page.py`, which writes this page.

| Key | Meaning |
|---|---|
| `where`, `fails_on`, `fixed_in` | The columns above. Leave out `fixed_in` if no later release was seen to pass |
| `also` | A second bug that the same script shows: its `title` and those three keys |
| `note` | Sentences for this page, such as why the script is skipped somewhere |
| `xfail`, `pass` | The stacks on which the test below expects that verdict of the `bug` cases, and `pass` of the rest |
| `interprets` | If `true`, the test also checks that every case passes in Triton's interpreter |

| A stack's name | Means |
|---|---|
| `sm90-3.6`, `gfx950-3.9`, `sm120-3.3.1` | That release of Triton, compiling for that target |
| `cpu-3.6` | That release's interpreter |
| `jax-0.10.2` | That release of JAX, on the CPU |
| `hopper` | A Hopper card with Triton 3.6.0. It is skipped elsewhere |
| Any other name | That stack of `matrix.yaml` |

## Checking the table

```sh
pytest tests/repros/test_corpus.py --heavy
pytest tests/repros/test_corpus.py --heavy -k cumsum_two_ctas
```

This runs each reproducer, or the one that is named, on a release that has its bug and, where one is known, on a release
without it. It also checks that no reproducer's signature matches another's failure. It downloads the releases that it
needs, and wants `python3.12` on the path for JAX 0.11 and later.

Other files check the rest: `tests/guest/test_compile_mode.py` has `ascend/pypto_lambda_call` and
`ascend/where_of_pointers`, and `tests/repros/test_founding*.py` have `fla`, `mamba`, `spacemit` and
`jax/zero_size_namedtuple`.
"""


def page() -> str:
    """Return the text that the page should have."""
    files = (tomlkit.parse(path.read_text(encoding="utf-8")).unwrap() for path in (ROOT / SEEN).glob("*.toml"))
    observed = {name: seen for tables in files for name, seen in tables.items()}
    paths = {corpus.repro_id(path, REPROS): path for path in corpus.discover(REPROS)}
    if unmatched := sorted(paths.keys() ^ observed.keys()):
        sys.exit(f"{SEEN} needs one table for each script in repros/: add or remove {', '.join(unmatched)}")
    repros = [corpus.load(paths[name], name, vendors.distributions()) for name in sorted(paths)]
    names_by_note: dict[str, list[str]] = {}
    for repro in repros:
        if note := observed[repro.id].get("note"):
            names_by_note.setdefault(note, []).append(f"`{repro.id}`")
    return TEMPLATE.format(
        bugs="\n".join(row for repro in repros for row in _bug_rows(repro, observed[repro.id])),
        recorded=len(_recorded_as_failing() & paths.keys()),
        total=len(paths),
        flaky=", ".join(f"`{repro.id}`" for repro in repros if any(entry.flaky for entry in repro.entries)),
        notes="\n".join(_row(", ".join(names), note) for note, names in names_by_note.items()),
    )


def _recorded_as_failing() -> set[str]:
    history = load(ROOT / "recorded")
    states = (history.states[number] for batch in history.batches for number in batch.states)
    return {state.repro for state in states if state.verdict == "xfail"}


def _bug_rows(repro: Repro, seen: Mapping[str, Any]) -> Iterator[str]:
    title = f"[{repro.title}]({repro.url})" if repro.url else repro.title
    if (ROOT / "posts" / f"{repro.id}.md").exists():
        title += f" ([post](../posts/{repro.id}.md))"
    yield _row(f"[`{repro.id}`](../repros/{repro.id}.py)", title, *_releases(seen))
    if also := seen.get("also"):
        yield _row("The same script", also["title"], *_releases(also))


def _releases(seen: Mapping[str, Any]) -> tuple[str, str, str]:
    return seen["where"], seen["fails_on"], seen.get("fixed_in", "None seen")


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if the page is out of date")
    if not parser.parse_args().check:
        (ROOT / PAGE).write_text(page(), encoding="utf-8")
    elif (ROOT / PAGE).read_text(encoding="utf-8") != page():
        sys.exit(f"{PAGE} is out of date: run `python ci/corpus_page.py`")


if __name__ == "__main__":
    main()
