"""Offsets from UTC, and the hour by which daylight saving moves a local clock."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from neuroevo.arrays import Array
from neuroevo.errors import InputError

HOUR = 3600.0
SECOND = np.timedelta64(1, "s")
HOURS_AHEAD = {"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "MEZ": 1, "CEST": 2, "MESZ": 2, "EET": 2}
HOURS_AHEAD |= {"EEST": 3, "MSK": 3, "JST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}
HOURS_AHEAD |= {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
SHARED_NAMES = {"CST": -6, "BST": 1, "IST": 1}
"""Several countries use each of these. Beside another name, it is the one that has daylight saving."""
OFFSET = re.compile(r"[A-Z]*\s*([+-])(\d\d?):?(\d\d)?")
RULES = ("Europe/Berlin", "Europe/London", "Europe/Athens", "America/New_York", "Australia/Sydney", "Pacific/Auckland")
"""A zone for each of the usual days and local hours at which clocks are changed."""


def offsets_of(zones: list[str], label: str) -> Array | None:
    """The seconds by which each of a column's distinct `zones` is ahead of UTC, or None if its times are local."""
    names = HOURS_AHEAD | SHARED_NAMES if len(zones) > 1 else HOURS_AHEAD
    offsets = []
    for zone in zones:
        if match := OFFSET.fullmatch(zone):
            sign, hours, minutes = match.groups("0")
            offsets.append(int(f"{sign}1") * (HOUR * int(hours) + 60 * int(minutes)))
        elif zone.strip() in names:
            offsets.append(HOUR * names[zone.strip()])
        elif len(zones) == 1:
            return None
        else:
            raise InputError(
                f"The times in {label!r} are in the zones {zones}, and how far {zone!r} is from the others is not "
                "known. Export them in UTC, or all with an offset."
            )
    return np.array(offsets)


def local_offsets(origin: np.datetime64, seconds: Array, zone: str) -> Array:
    """(rows,): how far these local times are ahead of UTC. NaN for a time that the `zone` skips.

    In the hour that comes twice, a time that is no later than one before it belongs to the second pass.
    """
    newest_first = np.sum(np.diff(seconds) < 0) > np.sum(np.diff(seconds) > 0)
    order = slice(None, None, -1 if newest_first else 1)
    seconds = seconds[order]
    first_pass = np.r_[True, seconds[1:] > np.fmax.accumulate(seconds)[:-1]]
    local = pd.Timestamp(origin) + pd.to_timedelta(np.floor(seconds), unit="s")
    universal = local.tz_localize(zone, ambiguous=first_pass, nonexistent="NaT").tz_convert(None)
    return ((local - universal).to_numpy() / SECOND)[order]


def find_rule(clocks: Sequence[tuple[np.datetime64, Array]]) -> str | None:
    """The zone whose daylight saving explains why one of these local clocks jumps by an hour, if there is one."""
    for origin, seconds in clocks:
        rises = np.diff(seconds)
        if len(rises) < 3 or np.fmax.reduce(rises) - np.fmin.reduce(rises) < HOUR / 2:
            continue
        # A rise that is an hour off the one before it, give or take a few of those.
        slack = np.minimum(3 * np.abs(rises[:-1]), HOUR / 4)
        jumps = np.flatnonzero(np.abs(np.abs(np.diff(rises)) - HOUR) <= slack) + 1
        stamps = pd.Timestamp(origin) + pd.to_timedelta(seconds[jumps], unit="s")
        for jump in jumps[(stamps.day_of_week == 6) & (stamps.hour <= 4)]:  # All these rules act early on a Sunday.
            around = seconds[max(0, jump - 2) : jump + 3]
            for zone in RULES:
                mended = np.diff(around - local_offsets(origin, around, zone))
                if np.ptp(mended) < HOUR / 2:
                    return zone
    return None
