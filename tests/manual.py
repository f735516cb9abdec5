"""Turns a page of the manual into one program, which does what a reader would, in order.

A `python` block runs, and a `py` block is a fragment that only has to parse. A `cython` block that starts with
`# NAME.pyx` is saved, and a kernel must then pass `operant.check` unless that line goes on to say `with a mistake`.
If the line says `vectorized` or `not vectorized`, that must be true of its loops.

The `operant` commands of an `sh` block run, and must succeed unless they end with `# fails`. The lines of a `text`
block that comes next must be in their output, in order, where `...` stands for anything. The commands of a `shell`
block take too long or need other machines, so they only have to parse.

A block in any other language but `toml`, or one that is indented, is refused, because nothing would test it.
"""

import ast
import re
import shlex
import subprocess
import sys
from pathlib import Path

import operant
from operant._guard import TOOLCHAIN
from operant.cli import _parse

VECTORS = "FMA" in TOOLCHAIN["instruction_sets"] and not TOOLCHAIN["bounds_checks"]
LANGUAGES = {"python", "py", "cython", "sh", "shell", "text", "toml"}
COMMAND = re.compile(r"(?:\w+=\S* )*operant (.*)")  # after any environment variables


def blocks(text):
    """The language and the code of each."""
    found = re.findall(r"^```(.*)\n((?s:.*?))^```", text, re.M)
    assert not re.search(r"^[ >]+```|^[ >]*~~~", text, re.M), "a block must start with ``` in the first column"
    assert {language for language, _ in found} <= LANGUAGES, f"a block's language must be one of {sorted(LANGUAGES)}"
    return found


def commands(block):
    return [line for line in block.replace("\\\n", " ").splitlines() if COMMAND.match(line)]


def program(text):
    lines, previous = ["import manual as _manual"], ""
    for language, code in blocks(text):
        if language == "python":
            lines.append(code)
        elif language == "py":
            ast.parse(code)
        elif language == "cython" and re.match(r"# \w+\.pyx\b", code):
            lines.append(f"_manual.save({code!r})")
        elif language == "sh" and commands(code):
            lines.append(f"_output = _manual.run({commands(code)!r})")
        elif language == "shell" and commands(code):
            lines.append(f"_manual.parse({commands(code)!r})")
        elif language == "text" and previous == "sh":
            lines.append(f"_manual.expect({code!r}, _output)")
        previous = language if language != "sh" or commands(code) else ""
    return "\n".join(lines) if len(lines) > 1 else ""


def save(source):
    name, remark = re.match(r"# (\w+\.pyx)(.*)", source).groups()
    Path(name).write_text(source)
    if re.search(r"\((Kernel|MiniGrid)\):", source) and "with a mistake" not in remark:
        loops = operant.check(name).loops
        if VECTORS and "vectorized" in remark:
            assert loops and all(loop.vectorized for loop in loops) == ("not vectorized" not in remark), loops


def run(lines):
    output = ""
    for line in lines:
        if line.endswith("# fails"):
            parse([line])  # a misspelt command would fail too
        script = f'operant() {{ {shlex.quote(sys.executable)} -m operant "$@"; }}\n{line}'
        done = subprocess.run(["bash", "-c", script], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        assert (done.returncode != 0) == line.endswith("# fails"), f"{line}\n{done.stdout}"
        output += done.stdout
    return output


def parse(lines):
    for line in lines:
        _parse(shlex.split(COMMAND.match(line)[1], comments=True))


def expect(shown, output):
    rest = " ".join(output.split())
    for line in shown.splitlines():
        pattern = ".*?".join(map(re.escape, " ".join(line.split()).split("...")))
        found = re.search(pattern, rest)
        assert found, f"{line!r} is not in its place in:\n{output}"
        rest = rest[found.end() :]
