"""Takes out of a file of evidence what names a person, a machine, a card or a private package."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pytest_kernrepro import vendors
from pytest_kernrepro.engine.probe.hardware import without_processes
from pytest_kernrepro.engine.scrub import Scrubber
from pytest_kernrepro.guest import wire
from pytest_kernrepro.model import CORE_PACKAGES
from pytest_kernrepro.vendors import Vendor, identity, switches

_FRAMEWORKS = re.compile(r"jax-(cuda|rocm).*|.*triton(-\w+)?|llvmlite")
_UUID = re.compile(r"(?i)\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|(?<=\"Unique ID\": \"0x)[0-9a-f]+")
#: A driver's banner says who built it, and on which machine.
_BUILDER = re.compile(r"(?<=\()[\w.-]+@[\w.-]+(?=\))")
_SERIAL = re.compile(r"(?i)(\b(?:serial[ _]?(?:number|no)?|sn|uuid)\"?[ \t]*[:=][ \t]*\"?)(?!GPU-|MIG-|0{8}-)\w{6,}")


def fit_to_send(
    evidence: Mapping[str, Any], machines: Sequence[Mapping[str, list[str]]], environs: Sequence[Mapping[str, str]]
) -> Any:
    """Return a copy that can be posted, and from which the probe still finds the same stack."""
    sent = json.loads(json.dumps(evidence))
    answers = {reading["probe"]: reading["answer"] for reading in sent["readings"] if "answer" in reading}
    if survey := answers.get("survey"):
        survey["env"] = _needed_variables(survey["env"], vendors.get(sent["stack"]["vendor"]))
    for facts in filter(None, (survey, sent["build"])):
        _keep_public_packages(facts)
    if machine := answers.get("inspect_machine"):
        machine["env"] = dict.fromkeys(machine["env"], "<path>")
        machine["files"] = {name: _BUILDER.sub("user@host", text) for name, text in machine["files"].items()}
        machine["tools"] = {command: without_processes(output) for command, output in machine["tools"].items()}

    # A machine that is named after its card must not take the card's name out of the readings.
    cards = " ".join(device["name"] for answer in answers.values() for device in answer.get("devices", ())).lower()
    names = [{**each, "hosts": [host for host in each["hosts"] if host.lower() not in cards]} for each in machines]
    scrub = Scrubber(names, environs, [json.dumps(sent, ensure_ascii=False).replace("\\n", " ")])
    numbers: dict[str, int] = {}

    def stand_in(found: re.Match[str]) -> str:
        """Give each card's id a number, the same in the tool's output as in torch's, so that they still match."""
        number = numbers.setdefault(found[0].lower(), len(numbers) + 1)
        return f"00000000-0000-0000-0000-{number:012d}" if found[0].strip("0-") else found[0]

    return _with_texts(sent, lambda text: _SERIAL.sub(r"\1...", _UUID.sub(stand_in, scrub(text))))


def _needed_variables(env: Mapping[str, str], vendor: Vendor) -> dict[str, str]:
    masks = {name: value for name, value in env.items() if name in (*vendor.masks, vendor.outer_mask)}
    return {**switches.switches(env, vendor), **masks}


def _keep_public_packages(facts: dict[str, Any]) -> None:
    """Keep the frameworks, the vendors' own packages, and those that a vendor built, as its version's suffix shows."""
    known = {*CORE_PACKAGES, *vendors.distributions()}
    known.update(name for vendor in vendors.claimants() for name in vendor.marker_packages)
    facts["packages"] = kept = {
        name: version
        for name, version in facts["packages"].items()
        if name in known or _FRAMEWORKS.fullmatch(name) or ("+" in version and identity.owner([version]))
    }
    facts["compilers"] = {
        name: code
        for name, code in facts["compilers"].items()
        if not wire.is_tree(name) or wire.canonical(name.partition(" ")[2]) in kept
    }
    facts["details"].pop(wire.TREES_LOOKED_FOR, None)


def _with_texts(value: Any, change: Callable[[str], str]) -> Any:
    """Change every text. Only a key that holds a path is changed, since a user may be called as one of ours is."""
    if isinstance(value, dict):
        return {change(key) if "/" in key else key: _with_texts(inner, change) for key, inner in value.items()}
    if isinstance(value, list):
        return [_with_texts(inner, change) for inner in value]
    return change(value) if isinstance(value, str) else value
