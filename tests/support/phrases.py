"""Finds every phrase that the dashboard can show."""

import re
from importlib import resources
from typing import get_args

from pytest_kernrepro.dashboard import names, news
from pytest_kernrepro.history import folder, inventory, timeline
from pytest_kernrepro.model import Role


def of_the_dashboard():
    package = resources.files("pytest_kernrepro.dashboard")
    files = [*(package / "templates").iterdir(), *(package / "static").iterdir()]
    text = "\n".join(file.read_text(encoding="utf-8") for file in files)
    counted = re.findall(r'\bcount\([^"]*(?:"tests"\), )?"(\w+)"(?: if \w+ else "(\w+)")?\)', text)
    nouns = {noun for pair in counted for noun in pair} | {"min", "h", "days"}
    modes = (phrase for pair in names.MODES.values() for phrase in pair)
    return {
        *re.findall(r'\bt\("([^"]+)"', text),
        *(news.FIRST_RESULT, folder.LOG_IS_MISSING, folder.LOG_IS_ANOTHER_RUNS),
        *(f"{{number}} {noun}" for noun in nouns if noun),
        *(*names.VERDICTS, *names.VERDICTS.values(), *names.STATES.values(), *modes),
        *(*get_args(Role), *get_args(timeline.Kind), *get_args(inventory.Status), *timeline.CAUSE_NOTES.values()),
    } - {""}
