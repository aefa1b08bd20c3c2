"""A file of any other format, packed with gzip, bzip2, xz or Zstandard, or alone in a zip archive."""

import bz2
import gzip
import lzma
import re
import zipfile
from pathlib import Path
from typing import Any

import pyarrow as pa

import neuroevo as ne
from neuroevo_plugins.readers.arrays import members

OPENERS: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda path: pa.input_stream(str(path), compression="zstd"),
}


def read(path: Path, head: bytes) -> Any:
    for signature, opener in OPENERS.items():
        if re.match(signature, head):
            return opener(path)
    # macOS adds a folder of its own to an archive.
    names = [name for name in members(path, head) if not name.startswith("__MACOSX/")]
    if not names:
        return None
    if len(names) > 1:
        raise ne.InputError(f"This archive holds {len(names):,} files, such as {names[0]!r}. Unpack the log first.")
    with ne.decoding("zip"), zipfile.ZipFile(path) as archive:
        return archive.open(names[0])
