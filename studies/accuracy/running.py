"""What the accuracy studies share."""

from collections.abc import Mapping, Sequence

import numpy as np

import neuroevo as ne


def coverage(result: ne.Result) -> float:
    """The share of the test outputs within the 90% band."""
    inside = []
    for segment in result.data.test:
        record = result.data.records[segment.record]
        bands = result.model.bands(record.u[segment.rows], (record.u[segment.history], record.y[segment.history]))
        inside.append((bands.low <= record.y[segment.rows]) & (record.y[segment.rows] <= bands.high))
    return float(np.mean(np.vstack(inside)))


def markdown(rows: Sequence[Mapping[str, str]]) -> str:
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
