"""Keeps text from driving the terminal."""


class TerminalCodes(str):
    """Text whose control codes are meant for the terminal. The command line escapes those in any other."""


def printable(text: str) -> str:
    """Text with its control characters escaped, which is safe to write to a terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
