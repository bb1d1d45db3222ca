"""Time zones by name, so that a saved model holds only a string."""

import re
from bisect import bisect_left, bisect_right
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from itertools import pairwise
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

_OFFSET = re.compile(r"([+-])(\d\d):?(\d\d)")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DAY = 86_400
_SECONDS_OF_DATETIME = (-62_135_000_000, 253_402_000_000)  # just inside the years 1 to 9999
_SECOND = timedelta(seconds=1)
_LISTED = "offsets:"
# From 1900 to 2100. A shorter step would cost more, and a longer one could miss a short season.
_SAMPLED = range(-2_208_988_800, 4_102_444_800, 14 * _DAY)


def zone_name(zone: tzinfo) -> str:
    """Its IANA name, else its fixed offset, else a list of its offsets and when they begin."""
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)  # the latter is pytz's
    if isinstance(name, str) and _is_known(name):
        return name
    # A class of the user's own may give its winter offset when asked without a date.
    is_standard = type(zone).__module__.partition(".")[0] in ("datetime", "dateutil", "pytz")
    offset = zone.utcoffset(None) if is_standard else None
    changes = _changes(zone) if offset is None else [(0, offset // _SECOND)]
    if len(changes) > 1 or changes[0][1] % 60:
        return _LISTED + ",".join(f"{instant}={seconds}" for instant, seconds in changes)
    hours, minutes = divmod(abs(changes[0][1]) // 60, 60)
    return f"{'-' if changes[0][1] < 0 else '+'}{hours:02}:{minutes:02}"


def _is_known(name: str) -> bool:
    try:
        find_zone(name)
    except ValueError:
        return False
    return True


def daily_changes(zone: tzinfo) -> tuple[range, list[tuple[int, int]]]:
    """The instants asked, from 1900 to 2100, and every change that `local_seconds` finds there."""
    days = range(_SAMPLED.start, _SAMPLED.stop + 1, _DAY)
    return days, _changes(zone, days)


def _changes(zone: tzinfo, sampled: range = _SAMPLED) -> list[tuple[int, int]]:
    """When each offset begins, and its size in seconds."""

    def offset_at(instant: int) -> int:
        local = (_EPOCH + timedelta(seconds=instant)).astimezone(zone)
        return (local.replace(tzinfo=UTC) - _EPOCH) // _SECOND - instant

    changes = [(sampled[0], offset_at(sampled[0]))]
    for before, instant in pairwise(sampled):
        while offset_at(instant) != changes[-1][1]:
            seconds = range(before, instant + 1)
            before += bisect_left(seconds, True, key=lambda at: offset_at(at) != changes[-1][1])
            changes.append((before, offset_at(before)))
    return changes


class _ListedZone(tzinfo):
    """Serves `astimezone` alone, whose result has a fixed offset."""

    def __init__(self, listed: str) -> None:
        pairs = [change.split("=") for change in listed.split(",")]
        self.instants = [int(instant) for instant, _ in pairs]
        self.zones = [timezone(timedelta(seconds=int(offset))) for _, offset in pairs]

    def fromutc(self, time: datetime) -> datetime:
        time = time.replace(tzinfo=UTC)
        return time.astimezone(self.zones[bisect_right(self.instants, time.timestamp(), 1) - 1])


def find_zone(name: str) -> tzinfo:
    if name == "UTC":
        return UTC
    if name.startswith(_LISTED):
        return _ListedZone(name.removeprefix(_LISTED))  # type: ignore[abstract]
    if match := _OFFSET.fullmatch(name):
        offset = timedelta(hours=int(match[2]), minutes=int(match[3]))
        return timezone(-offset if match[1] == "-" else offset)
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(
            f"The time zone {name!r} is unknown. Convert the column to a zone such as "
            "'Europe/Paris', or install the tzdata package."
        ) from None


def local_seconds(seconds: np.ndarray, zone: tzinfo) -> np.ndarray:
    """What the clocks of `zone` show at these instants."""

    def offsets(instants: np.ndarray) -> np.ndarray:
        clipped = np.clip(instants, *_SECONDS_OF_DATETIME).tolist()
        local = ((_EPOCH + timedelta(seconds=instant)).astimezone(zone) for instant in clipped)
        return np.array([(time.utcoffset() or timedelta(0)).total_seconds() for time in local])

    # The zone is asked once per day, and per instant only on the days when the clocks change.
    instants = np.floor(np.nan_to_num(seconds))
    days, day_of = np.unique(instants // _DAY, return_inverse=True)
    at_start = offsets(days * _DAY)
    changing = (at_start != offsets((days + 1) * _DAY))[day_of]
    shifts = at_start[day_of]
    shifts[changing] = offsets(instants[changing])
    return seconds + shifts
