"""Runs a job on a leased device, and keeps a sick device from being taken for a bug."""

from __future__ import annotations

from dataclasses import replace

from pytest_kernrepro.engine.client import Guest
from pytest_kernrepro.engine.jobs import Card, Job, ProbedStack, RunOutput
from pytest_kernrepro.model import EXIT_SKIP

HEALTH_CHECK_TIME = 90.0


def run(guest: Guest, profile: ProbedStack, job: Job, run_id: str) -> RunOutput:
    """Raises `KernreproError` when no healthy device is left."""
    if likely := profile.cards[0] if len(profile.cards) == 1 else guest.last_card:
        guest.prepare(replace(job, env={**job.env, **likely.env}))
    retrying = False
    while True:
        with guest.lease(profile.cards, run_id) as card:
            # A retry checks first. If a healthy device then falls sick, the case did it, and must not get another.
            sickness = _sickness(guest, profile, card) if retrying else ""
            if sickness:
                guest.set_aside(card, run_id, sickness)
                continue
            ran = guest.run(replace(job, env={**job.env, **card.env}))
            if ran.notes["stuck"]:
                sickness = "holds a process that cannot be killed"
            elif ran.observation.exit not in (0, EXIT_SKIP):
                sickness = _sickness(guest, profile, card)
            if not sickness:
                return ran
            guest.set_aside(card, run_id, sickness)
            if retrying:
                why = f"device {card.name} was healthy before this case, and then {sickness}; it is set aside"
                return replace(ran, observation=replace(ran.observation, fault=why))
        retrying = True


def _sickness(guest: Guest, profile: ProbedStack, card: Card) -> str:
    """What is wrong with the device, or ""."""
    name = "health_check.py"
    env = {**profile.env, **card.env}
    job = Job(name, {name: profile.health_check}, env=env, timeout=HEALTH_CHECK_TIME, hooks=profile.hooks)
    seen = guest.run(replace(job, any_parent=True))
    if seen.observation.clean:
        return ""
    cause = (seen.observation.fault or seen.observation.message).strip().partition("\n")[0][:200]
    return f"failed its health check ({seen.observation.ending}{f': {cause}' if cause else ''})"
