"""Makes text safe and short enough to show, on a terminal or in a picture."""


class TerminalCodes(str):
    """Text whose control codes are meant for the terminal. The command line escapes those in any other."""


def printable(text: str) -> str:
    """Text with its control characters escaped, which is safe to write to a terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def shortened(text: str, limit: int) -> str:
    """At most ``limit`` characters, which end in three dots if any were cut."""
    return text if len(text) <= limit else text[: limit - 3] + "..."


def as_label(text: str, limit: int) -> str:
    """``shortened``, with a space for each control character, to be drawn on one line."""
    return "".join(letter if letter.isprintable() else " " for letter in shortened(text, limit))
