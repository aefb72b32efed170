"""What every part of a report is made of."""

import msgspec

Number = bool | int | float | str  # the strings are "inf", "-inf" and "nan"


class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    """An immutable record, whose JSON leaves out the fields that have their default."""
