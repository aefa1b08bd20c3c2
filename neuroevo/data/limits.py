"""How much data is too little, and how much is too much."""

from neuroevo.errors import InputError

MIN_RECORD_ROWS = 10
MIN_TRAIN_ROWS = 10
MIN_VALIDATION_ROWS = 4

LIMITS = {
    "rows": (50_000_000, "Use a part of the record, or thin it out first."),
    "columns": (20_000, "Keep one row per sample, and only the columns that the model needs."),
    "inputs and outputs": (500, "Choose the signals that matter, or fit several models."),
    "bytes unpacked": (8 * 2**30, "Save only the rows and columns that the model needs."),
}


def check_limit(what: str, count: int, source: str) -> None:
    """Refuse a `source` that has more of `what` (a key of `LIMITS`) than is allowed."""
    limit, remedy = LIMITS[what]
    if count > limit:
        raise InputError(f"{source} has {count:,} {what}, and the limit is {limit:,}. {remedy}")
