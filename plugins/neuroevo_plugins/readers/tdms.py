"""LabVIEW's binary measurement files. The channel `level` of the group `run` is the signal `run.level`."""

from pathlib import Path
from typing import Any

import numpy as np

import neuroevo as ne


def read(path: Path, head: bytes) -> list[ne.Table] | None:
    if not head.startswith(b"TDSm"):
        return None
    with ne.decoding("TDMS", extra="tdms"):
        from nptdms import TdmsFile

        with TdmsFile.open(path) as file:
            channels = [channel for group in file.groups() for channel in group.channels() if len(channel)]
            ne.check_size(8 * sum(map(len, channels)))
            contents = [channel[:] for channel in channels]
    began = [channel.properties["wf_start_time"] for channel in channels if "wf_start_time" in channel.properties]
    shared: dict[tuple[Any, ...], tuple[dict[str, Any], dict[str, str]]] = {}
    for channel, values in zip(channels, contents, strict=True):
        stated = channel.properties
        start = float(stated.get("wf_start_offset", 0))
        if "wf_start_time" in stated:
            start += (stated["wf_start_time"] - min(began)) / np.timedelta64(1, "s")
        columns, units = shared.setdefault(
            (channel.group_name, len(values), stated.get("wf_increment"), start), ({}, {})
        )
        name = f"{channel.group_name}.{channel.name}"
        columns[name], units[name] = values, str(stated.get("unit_string", ""))
    return [
        ne.Table(columns, units, attributes={"increment": step}, start=start)
        for (_, _, step, start), (columns, units) in shared.items()
    ]
