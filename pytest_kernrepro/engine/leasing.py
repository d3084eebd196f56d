"""Runs a job on a leased device, and keeps a sick device from being taken for a bug."""

from dataclasses import replace

from pytest_kernrepro.engine.client import Guest
from pytest_kernrepro.engine.jobs import Card, Job, ProbedStack, RunOutput
from pytest_kernrepro.model import EXIT_SKIP

_HEALTH_CHECK_TIME = 90.0


def run(guest: Guest, probed: ProbedStack, job: Job, run_id: str) -> RunOutput:
    """Run the job, on another device if the first proves sick. Raise `KernreproError` if no healthy device is left."""
    if likely := probed.cards[0] if len(probed.cards) == 1 else guest.last_card:
        guest.prepare(replace(job, env={**job.env, **likely.env}))
    retrying = False
    while True:
        with guest.lease(probed.cards, run_id) as card:
            # A retry checks first. If a healthy device then falls sick, the case did it, and must not get another.
            sickness = _sickness(guest, probed, card) if retrying else ""
            if sickness:
                guest.set_aside(card, run_id, sickness)
                continue
            output = guest.run(replace(job, env={**job.env, **card.env}))
            if output.notes["stuck"]:
                sickness = "holds a process that cannot be killed"
            elif output.observation.exit not in (0, EXIT_SKIP):
                sickness = _sickness(guest, probed, card)
            if not sickness:
                return output
            guest.set_aside(card, run_id, sickness)
            if retrying:
                why = f"device {card.name} was healthy before this case, and then {sickness}; it is set aside"
                return replace(output, observation=replace(output.observation, fault=why))
        retrying = True


def _sickness(guest: Guest, probed: ProbedStack, card: Card) -> str:
    """Run the health check, and return what is wrong with the device, or ""."""
    name = "health_check.py"
    env = {**probed.env, **card.env}
    job = Job(name, {name: probed.health_check}, env=env, timeout=_HEALTH_CHECK_TIME, hooks=probed.hooks)
    check = guest.run(replace(job, any_parent=True)).observation
    if check.clean:
        return ""
    cause = (check.fault or check.message).strip().partition("\n")[0][:200]
    return f"failed its health check ({check.ending}{f': {cause}' if cause else ''})"
