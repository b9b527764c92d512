"""What msgspec says of a JSON file, for someone with an editor."""

import re


def json_fault(error: Exception, text: str | bytes) -> str:
    """The error's message, with the line of its byte."""
    data = text.encode() if isinstance(text, str) else text

    def place(found: re.Match[str]) -> str:
        line = data.count(b"\n", 0, int(found[1])) + 1
        return f"(line {line}, byte {found[1]})"

    return re.sub(r"\(byte (\d+)\)", place, str(error))
