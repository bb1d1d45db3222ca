"""Signs in a table's column names that its file was read with the wrong options."""

import re
from collections.abc import Mapping

import numpy as np

from skdisc._columns.text_forms import Form, form_of
from skdisc._core.user_warnings import warn_user
from skdisc._table.field_state import FieldState
from skdisc._table.readings import KEEP

_BLANK_NAME = re.compile(r"\s*|Unnamed: \d+|_duplicated_\d+")  # or the stand-ins of readers
# A space left after a separator, a byte-order mark read as Latin-1, or several names in one.
_ODD_NAME = re.compile(r"^( |ï»¿|ÿþ|þÿ)|[;|].*[;|]|(,\S[^,]*){3}")


def check_is_split(name: str, lines: np.ndarray) -> None:
    """For a table whose only column has these distinct texts."""
    texts = [line for line in lines if type(line) is str]
    for mark in ",;|\t":
        if mark in name and 2 * sum(mark in text for text in texts) >= len(texts):
            raise ValueError(
                f"X has only the column {name!r:.80}, and each cell is a whole line of its file. "
                f"Read the file with its own separator (in pandas: sep={mark!r}). {KEEP}"
            )


def check_header(fields: Mapping[str, FieldState]) -> None:
    """A header among the rows would count as missing values, and its label as a class."""
    stray = next((word for field in fields.values() for word in field["strays"]), None)
    for name, field in fields.items():
        is_unnamed = _BLANK_NAME.fullmatch(name) and field["column"] and field["kind"] != "nothing"
        if name in field["strays"]:
            raise ValueError(
                f"Column {name!r} holds its own name among its {field['kind']}, as when files are "
                f"joined with their headers. Drop those rows. {KEEP}"
            )
        if name.startswith("sep=") or (is_unnamed and stray is not None):
            raise ValueError(
                f"X has a column named {name!r}, so its file has a line above the real header. "
                f"Skip that line (in pandas: skiprows=1). {KEEP}"
            )


def warn_of_names(columns: Mapping[str, np.ndarray | None]) -> None:
    """From each column's name to the distinct texts that it holds, if any."""
    for name in columns:
        if _BLANK_NAME.fullmatch(name):
            warn_user(
                f"Column {name!r} had no name in its file. That comes from a saved index, a "
                "separator at the end of each line, or a title above the header. Drop the column "
                f"or skip the title. {KEEP}"
            )
            break
        if not name.isprintable() or _ODD_NAME.search(name):
            warn_user(
                f"The column name {name!a:.80} holds an invisible character or a whole line. Read "
                'the file with its own separator, line ends and encoding ("utf-8-sig" drops a '
                f"byte-order mark), or strip or rename it. {KEEP}"
            )
            break
    echoed = [name for name, values in columns.items() if values is not None and name in values]
    numbers = [name for name in columns if form_of(name.strip()) in (Form.WHOLE, Form.DECIMAL)]
    # Years, wavelengths and positions are in order, or are whole and distinct.
    labels = [float(name) for name in numbers]
    ordered = sorted(labels) in (labels, labels[::-1]) or all(map(float.is_integer, labels))
    if len({*echoed, *numbers}) >= max(2, len(columns) / 2) and (echoed or not ordered):
        warn_user(
            f"The column names, such as {(echoed or numbers)[0]!r:.60}, look like a row of data. "
            "If the file has no header, tell the reader (in pandas: header=None). If it repeats "
            "its header, drop those rows."
        )
