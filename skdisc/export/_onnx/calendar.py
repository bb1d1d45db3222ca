"""The month, weekday and hour of a date."""

from datetime import timezone, tzinfo

import numpy as np

from skdisc._columns.zones import daily_changes
from skdisc._core.descriptions.blocks import CalendarPart
from skdisc.export._onnx.graph import Chunk, Tensor
from skdisc.export._onnx.staircases import climb, staircase

_DAY = 86_400
_DAYS_IN_400_YEARS = 146_097


def local_time(graph: Chunk, seconds: Tensor, zone: tzinfo | None, name: str) -> Tensor:
    """What the zone's clocks show, from a table of their changes."""
    if zone is None:
        return seconds
    if isinstance(zone, timezone):
        return seconds + zone.utcoffset(None).total_seconds()
    days, changes = daily_changes(zone)
    outside = (seconds < days[0]) | (seconds >= days[-1])
    graph.fail_if(
        outside & seconds.is_finite(),
        f"{name!r} holds a date before 1900 or after 2099, where its time zone is not known",
    )
    instants, offsets = np.array(changes).T
    stairs = staircase(instants, lambda x: offsets[instants[1:].searchsorted(x, "right")])
    return seconds + climb(seconds, [stairs]).cast(np.float64)


def calendar_positions(local: Tensor, block: CalendarPart) -> Tensor:
    """As `calendar_position` in field_rules.pxd; -1 for no entry."""
    known = abs(local) < 9e18
    whole = local.where(known, 0).op("Floor").cast(np.int64)
    of_day = whole % _DAY
    if block.part == "hour":
        return (of_day / 3600).where(known, -1)
    days = (whole - of_day) / _DAY
    if block.part == "weekday":
        return ((days + 3) % 7).where(known, -1)
    day = (days + 719_468) % _DAYS_IN_400_YEARS  # from 1 March of the year 0
    year = (day - day / 1460 + day / 36_524 - day / 146_096) / 365
    day = day - (year * 365 + year / 4 - year / 100)
    return (((day * 5 + 2) / 153 + 2) % 12).where(known, -1)
