"""Time zones by name, so that a saved model holds only a string."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

_OFFSET = re.compile(r"([+-])(\d\d):?(\d\d)")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DAY = 86_400
_SECONDS_OF_DATETIME = (-62_135_000_000, 253_402_000_000)  # just inside the years 1 to 9999


def zone_name(zone: tzinfo) -> str:
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)  # zoneinfo, pytz
    if name:
        return str(name)
    offset = zone.utcoffset(None)
    if offset is None:
        return str(getattr(zone, "_filename", zone)).rpartition("zoneinfo/")[2]  # dateutil
    hours, minutes = divmod(abs(offset) // timedelta(minutes=1), 60)
    return f"{'-' if offset < timedelta(0) else '+'}{hours:02}:{minutes:02}"


def find_zone(name: str) -> tzinfo:
    if name == "UTC":
        return UTC
    if match := _OFFSET.fullmatch(name):
        offset = timedelta(hours=int(match[2]), minutes=int(match[3]))
        return timezone(-offset if match[1] == "-" else offset)
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError):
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
