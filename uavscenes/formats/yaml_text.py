"""YAML documents, with errors that give the line."""

from typing import Any

from ..arrays import Bytes
from ..errors import FormatError
from .table import decode_text


def load_yaml(data: Bytes) -> Any:
    # ruamel reads 1e-3 as a number and refuses a key that is given twice.
    from ruamel.yaml import YAML
    from ruamel.yaml.error import MarkedYAMLError, YAMLError

    # Editors insert tabs and web pages no-break spaces; YAML takes neither for a space.
    text = decode_text(data).expandtabs(4).replace("\xa0", " ")
    try:
        return YAML(typ="safe", pure=True).load(text)
    except MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise FormatError(f"{line}not valid YAML: {error.problem}") from None
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        raise FormatError(f"not valid YAML: {error}") from None
