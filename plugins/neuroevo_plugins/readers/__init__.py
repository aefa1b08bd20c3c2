"""The built-in readers. Each knows its files by their first bytes, and only then imports its library."""

import neuroevo as ne

READERS = ("workbook", "matlab", "npz", "hdf5", "lvm", "tdms", "compressed", "serial")
"""In the order in which they are asked: workbooks and npz files are zip archives too."""


@ne.hookimpl
def neuroevo_readers() -> dict[str, object]:
    return {name: f"{__name__}.{name}:read" for name in READERS}
