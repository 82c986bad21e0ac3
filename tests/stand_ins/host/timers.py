"""Fires a timer function on its schedule, in UTC."""

import asyncio
from datetime import UTC, datetime

from croniter import croniter

from .envelopes import timer_envelope
from .functions import TimerFunction
from .invoker import Invoker


def next_occurrence(schedule: str, after: datetime) -> datetime:
    # Unlike Unix cron, the host wants both the day of the month and the weekday to match.
    return croniter(schedule, after, second_at_beginning=True, day_or=False).get_next(datetime)


async def run_timer(function: TimerFunction, invoker: Invoker) -> None:
    """Runs never overlap, and an occurrence that passes during one is not made up."""
    due = datetime.now(UTC)
    while True:
        # Waking a moment early must not repeat the occurrence that was just fired.
        due = next_occurrence(function.schedule, max(due, datetime.now(UTC)))
        await asyncio.sleep((due - datetime.now(UTC)).total_seconds())
        await invoker.invoke(function.name, timer_envelope(function))
