"""Users' and models' text stays text in a terminal and in a log file."""

import logging
import re

# Control characters but for tab and newline, and the marks that reverse the order in which a line is shown.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    r"""The text with each control character spelled out, such as `\x1b`."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


class PrintableFormatter(logging.Formatter):
    """The formatter of every command's log, on the console and in its file."""

    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))
