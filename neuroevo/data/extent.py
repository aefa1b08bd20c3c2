"""Say how much of a log there is."""

from collections.abc import Sequence

LARGER_UNITS = (("days", 86400.0), ("h", 3600.0), ("min", 60.0))
SMALLER_UNITS = (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9))


def duration(seconds: float) -> str:
    """In the unit that a person would choose. Up to two minutes, that is seconds, and so on."""
    for unit, size in LARGER_UNITS:
        if seconds >= 2 * size:
            return f"{seconds / size:.3g} {unit}" if seconds < 1000 * size else f"{seconds / size:,.0f} {unit}"
    unit, size = next((pair for pair in SMALLER_UNITS if seconds >= pair[1] / 10), SMALLER_UNITS[0])
    return f"{seconds / size:.4g} {unit}"


def extent(rows: Sequence[int], sample_time: float | None) -> str:
    """A sentence on records with these numbers of rows."""
    said = f"{sum(rows):,} rows" + (f" in {len(rows):,} records" if len(rows) > 1 else "")
    if sample_time is None:
        return f"{said}, of unknown sample time and duration."
    step = f"{sample_time:g} s" if sample_time >= 1e-3 else duration(sample_time)
    return f"{said}, {step} apart, over {duration(sum(rows) * sample_time)}."
