"""Time as text. A float64 cannot hold these stamps, so none is ever used."""

from collections.abc import Sequence
from decimal import Decimal, InvalidOperation

from ..arrays import Int64
from ..errors import FormatError
from ..geometry.timeline import SECOND

_LIMIT = 2**63


def format_stamp(stamp: int) -> str:
    """Nanoseconds as `1658137057.641204937`."""
    seconds, nanoseconds = divmod(abs(int(stamp)), SECOND)
    return f"{'-' if stamp < 0 else ''}{seconds}.{nanoseconds:09d}"


def format_range(stamps: Sequence[int] | Int64) -> str:
    """The first and last of sorted stamps."""
    return f"{format_stamp(stamps[0])} to {format_stamp(stamps[-1])}"


def parse_stamp(text: str) -> int:
    """Nanoseconds from a time in seconds. A value too large for that is in ms, µs or ns since 1970."""
    seconds, _, fraction = text.partition(".")
    if len(fraction) == 9 and len(seconds) <= 10 and (digits := seconds + fraction).isdecimal():
        stamp = int(digits)
    else:
        try:
            value = Decimal(text)
        except InvalidOperation:
            raise FormatError(f"expected a time in seconds, found {text!r}") from None
        if not value.is_finite() or not 0 <= value < _LIMIT:
            raise FormatError(f"expected a time in seconds, found {text!r}")
        exponent = 9 if value < 10**11 else 6 if value < 10**14 else 3 if value < 10**17 else 0
        stamp = int(value.scaleb(exponent).to_integral_value())
    if stamp >= _LIMIT:
        raise FormatError(f"the time {text!r} is beyond the year 2262")
    return stamp
