"""Lone readings that no plant gives, and that would swamp a least-squares fit."""

from collections.abc import Sequence

import numpy as np

from neuroevo.data.record import Record

_FAR = 20  # times the range of the middle 98% of the readings


def without_spikes(
    records: Sequence[Record], ends: Sequence[int], outputs: Sequence[str]
) -> tuple[list[Record], list[str]]:
    """The records with those outputs missing, and a note for each column. The rows before `ends` say what is far."""
    cleaned, notes = [record.y for record in records], []
    for column, name in enumerate(outputs):
        known = np.concatenate([record.y[:end, column] for record, end in zip(records, ends, strict=True)])
        low, high = np.nanquantile(known, [0.01, 0.99])
        spikes = []
        for i, end in enumerate(ends if high > low else ()):
            for first, part in zip((0, end), np.split(cleaned[i][:, column], [end]), strict=True):
                rows = np.flatnonzero(~np.isnan(part))
                beyond = np.pad(np.maximum(low - part[rows], part[rows] - high) / (high - low), 1)
                # A real excursion leaves a trace in the reading before or after it.
                lone = rows[(beyond[1:-1] > _FAR) & (beyond[:-2] < 1) & (beyond[2:] < 1)]
                if len(lone):
                    spikes += part[lone].tolist()
                    cleaned[i] = cleaned[i].copy()
                    cleaned[i][first + lone, column] = np.nan
        if spikes:
            notes.append(
                f"The output {name!r} has {len(spikes):,} lone reading(s), such as {spikes[0]:g}, over {_FAR} times "
                "its range away from the others. They are left out as missing."
            )
    return [r if y is r.y else Record(r.u, y) for r, y in zip(records, cleaned, strict=True)], notes
