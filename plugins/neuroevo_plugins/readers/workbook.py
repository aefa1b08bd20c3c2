"""Excel and OpenDocument workbooks: xlsx, xlsm, xlsb, xls and ods."""

import functools
from pathlib import Path
from typing import Any

import neuroevo as ne
from neuroevo_plugins.readers.arrays import members

OLD_EXCEL = b"\xd0\xcf\x11\xe0"


def read(path: Path, head: bytes) -> list[ne.Sheet] | None:
    zipped = any(name.startswith("xl/") or name == "content.xml" for name in members(path, head))
    if not zipped and not head.startswith(OLD_EXCEL):
        return None
    import python_calamine as calamine

    with ne.decoding("workbook"), path.open("rb") as file:
        try:
            book = calamine.CalamineWorkbook.from_filelike(file)
        except calamine.PasswordError:
            raise ne.InputError("This workbook has a password. Save it without one.") from None

    def rows(name: str) -> Any:
        with ne.decoding("workbook"):
            return book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)

    names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet]
    return [ne.Sheet(name, functools.partial(rows, name)) for name in names]
