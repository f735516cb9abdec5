"""Reads the source and finds what breaks the rules of docs/development/architecture.md.

``python tests/structure.py`` prints it.

Python and Cython are read alike, as text without comments and prose. No types are inferred, so an attribute
belongs to whichever classes define its name. If several packages do, a module may use it only if it depends on one
of its own package's.
"""

import re
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

FAMILIES = ["classic", "toy_text", "minigrid", "mpe", "board", "orbital", "lattice"]
BUILD = ["_build", "_cpu", "_guard", "_variants"]
IDS = ["_ids", "_families"]
MAY_IMPORT = {
    "_utils": [],
    "_build": ["_utils", "_variants"],
    "engine": ["_utils", *IDS],
    "vector": ["_utils", "engine", *IDS],
    "wrappers": ["_utils", "engine", "vector"],
    "adapters": ["_utils", "engine", "vector"],
    **{family: ["_utils", "_version", "engine", "vector", "adapters"] for family in FAMILIES},
    "orbital": ["_utils", "_version", "engine", "vector", "adapters", "planning"],
    "planning": ["_utils", "engine", "vector"],
    "kit": ["_utils", "_version", "engine", "vector", "adapters", *BUILD],
    "testing": ["_utils", "engine", "vector", "adapters", "kit"],
    "learning": ["_utils", "_version", "engine", "vector", "adapters"],
    "evaluation": ["_utils", "_version", "engine", "vector", "adapters", "kit", "learning", "planning"],
    "cli": [
        "",
        "_utils",
        "_version",
        "engine",
        "vector",
        "adapters",
        "kit",
        "learning",
        "planning",
        "evaluation",
        *FAMILIES,
        *BUILD,
    ],
}

PRIVATE = r"_(?!_\w+__\b)\w+"
COMMENT_OR_STRING = re.compile(
    r"""\#.*|(?P<prefix>\b[rbfRBF]{1,2})?(?P<quote>"{3}|'{3}|"|')(?P<text>(?:\\[\s\S]|[^\\])*?)(?P=quote)"""
)
IMPORT = re.compile(r"(?:^|[:;])[ \t]*(?:from +([\w.]+) +)?c?import +(\([^)]*\)|(?:\\\n|[^\n;])+)", re.M)
LATE_IMPORT = re.compile(r"""\b(?:import_module|__import__)\(\s*"([\w.]+)"\s*[,)]""")
CLASS = re.compile(r"^( *)(?:cdef +)?class +(\w+)(?:\(([^)]*)\))?:.*(?:\n(?:\1 .*| *)$)*", re.M)
ATTRIBUTE = re.compile(rf"\.({PRIVATE})")
RECEIVER = re.compile(r"(?:super\(\)|[\w.]*)$")
BY_LITERAL = [
    re.compile(rf'\b(?:get|has|set|del)attr\(\s*((?:[^(),]|\([^()]*\))+),\s*"({PRIVATE})"'),
    re.compile(rf'\bvars\(([^()]+)\)(?:\[|\.get\()"({PRIVATE})"'),
    re.compile(rf'(\w*)\.__dict__(?:\[|\.get\()"({PRIVATE})"'),
    re.compile(rf'\b(attrgetter|methodcaller)\("({PRIVATE})"'),
]
NAMED_TUPLE = ("_asdict", "_field_defaults", "_fields", "_make", "_replace")  # public, in spite of their names
OWN = ("self", "cls", "super()")


def code_of(text, module):
    """The same lines, without comments. A string keeps only a name that it spells, or an f-string's expressions."""

    def reduce(match):
        if not match["quote"]:
            return ""
        inside = match["text"].replace("{__name__}", module)
        if re.fullmatch(r"[\w.]+", inside):
            return f'"{inside}"'
        expressions = re.findall(r"\{([^{}\n]*)\}", inside) if "f" in (match["prefix"] or "").lower() else []
        return f"[{' '.join(expressions)}]" + "\n" * inside.count("\n")

    return COMMENT_OR_STRING.sub(reduce, text)


@dataclass
class File:
    path: Path
    module: str
    package: str  # "" for the modules at the top
    code: str
    imports: list[tuple[str, str, str]] = field(default_factory=list)  # the place, the module and the full name

    def at(self, offset):
        return f"{self.path}:{self.code.count(chr(10), 0, offset) + 1}"


@dataclass
class Class:
    module: str
    package: str
    name: str
    bases: list[str] = field(default_factory=list)
    members: set[str] = field(default_factory=set)  # the private ones


def declared_in(body):
    """The private names that a class's text defines, as methods, fields or attributes of ``self``."""
    names = set()
    indent = re.search(r"\n( +)\S|$", body)[1] or " "
    for line in re.findall(rf"^{indent}(\S.*)", body, re.M):
        names.update(re.findall(rf"(?<![\w.]){PRIVATE}", re.split(r"[(=:]", line)[0]))
    for targets in re.findall(r"^ *((?:[\w., ]+ = )+|\w+\.\w+:)", body, re.M):
        names.update(re.findall(rf"\b(?:self|cls)\.({PRIVATE})\b(?!\.)", targets))
    return names


def attribute_uses(code):
    """The offset, receiver and name of each private attribute that is read or written."""
    for match in ATTRIBUTE.finditer(code):
        line = code[code.rfind("\n", 0, match.start()) + 1 : match.start()]
        yield match.start(), RECEIVER.search(line)[0], match[1]
    for pattern in BY_LITERAL:
        for match in pattern.finditer(code):
            yield match.start(), match[1], match[2]


class Source:
    """The package in the folder ``root``."""

    def __init__(self, root):
        self.packages = {path.parent.name for path in root.glob("*/__init__.py")}
        self.files = []
        for path in sorted(path for path in root.rglob("*") if path.suffix in (".py", ".pyi", ".pyx", ".pxd")):
            relative = path.relative_to(root.parent)
            module = ".".join(relative.with_suffix("").parts).removesuffix(".__init__")
            self.files.append(File(relative, module, self.package_of(module), code_of(path.read_text(), module)))
        self.modules = {file.module for file in self.files}
        self.classes, self.bound, self.edges = {}, defaultdict(dict), defaultdict(set)
        for file in self.files:
            self.read_imports(file)
            if file.path.suffix != ".pyi":  # a stub runs no imports
                self.edges[file.module] |= {module for _, module, _ in file.imports} - {file.module}
            for match in CLASS.finditer(file.code):
                cls = self.classes.setdefault((file.module, match[2]), Class(file.module, file.package, match[2]))
                cls.bases += re.findall(r"[\w.]+", re.sub(r"\[.*?\]", "", match[3] or ""))
                cls.members |= declared_in(match[0])

    def package_of(self, module):
        name = (*module.split("."), "")[1]
        return name if name in self.packages else ""

    def read_imports(self, file):
        """Fill in what a file imports or cimports of ours, wherever it does, and the names that this binds."""
        names = [(match.start(), match[1]) for match in LATE_IMPORT.finditer(file.code)]
        for match in IMPORT.finditer(file.code):
            origin = match[1] or ""
            if dots := len(origin) - len(origin.lstrip(".")):
                origin = ".".join([*file.path.parts[:-dots], origin[dots:]]).rstrip(".")
            for name, alias in re.findall(r"([\w.*]+)(?:\s+as\s+(\w+))?", match[2]):
                full = f"{origin}.{name}" if origin else name
                names.append((match.start(2), full))
                self.bound[file.module][alias or name] = full
        for offset, name in names:
            if name.split(".")[0] == "operant":
                file.imports.append((file.at(offset), self.module_of(name), name))

    def module_of(self, name):
        while name and name not in self.modules:
            name = name.rpartition(".")[0]
        return name

    def resolve(self, module, name):
        """The full name of what a dotted name stands for in a module, followed through imports."""
        first, dot, rest = name.partition(".")
        if first == "operant":
            full = name
        elif first in self.bound[module] and (module, first) not in self.classes:
            full = self.bound[module][first] + dot + rest
        else:
            return f"{module}.{name}"
        home = self.module_of(full)
        return full if home in ("", full, module) else self.resolve(home, full.removeprefix(f"{home}."))

    def forbidden_imports(self):
        for file in self.files:
            for place, module, name in file.imports:
                target = (*module.split("."), "")[1]
                if not file.package or target == file.package:
                    continue
                if target not in MAY_IMPORT.get(file.package, ()):
                    yield f"{place}: {file.package} may not import {name}"
                elif file.package in FAMILIES and "internal" in name.split("."):
                    yield f"{place}: a family may not import {name}"

    def private_imports(self):
        for file in self.files:
            for place, module, name in file.imports:
                private = any(re.fullmatch(PRIVATE, part) for part in name.split(".")[2:])
                if private and self.package_of(module) not in (file.package, "_utils"):
                    yield f"{place}: imports the private {name}"

    def ancestors(self, cls):
        for name in cls.bases:
            if base := self.classes.get(tuple(self.resolve(cls.module, name).rsplit(".", 1))):
                yield base
                yield from self.ancestors(base)

    def private_attributes(self):
        definers = defaultdict(list)
        for cls in self.classes.values():
            for name in cls.members:
                definers[name].append(cls)
        for file in (file for file in self.files if file.path.suffix != ".pyi"):
            code = IMPORT.sub(lambda match: re.sub(".", " ", match[0]), file.code)
            uses = list(attribute_uses(code))
            for offset, receiver, name in uses:
                if receiver not in OWN and (owner := self.foreign_owner(file, receiver, name, definers[name])):
                    yield f"{file.at(offset)}: uses {name}, which is private to {owner}"
            for body in CLASS.finditer(code):
                cls = self.classes[file.module, body[2]]
                used = {name for offset, receiver, name in uses if receiver in OWN and offset in range(*body.span())}
                for base in self.ancestors(cls):
                    if base.package not in (cls.package, "_utils"):
                        for name in sorted(base.members & (used | declared_in(body[0]))):
                            yield f"{file.at(body.start(2))}: {cls.name} uses {name}, which is private to {base.module}"

    def foreign_owner(self, file, receiver, name, definers):
        """The other package's module that ``receiver.name`` reaches into, if it does."""
        module = self.resolve(file.module, receiver) if receiver else ""
        if module in self.modules:
            return None if self.package_of(module) in ("", file.package, "_utils") else module
        own = {cls.module for cls in definers if cls.package in (file.package, "_utils")}
        if name in NAMED_TUPLE or own & self.routes(file.module).keys():
            return None
        below = [cls.module for cls in definers if cls.package in MAY_IMPORT.get(file.package, self.packages)]
        others = [cls.module for cls in definers if not own]
        return next((module for module in below + others if module not in own), None)

    def routes(self, start):
        """The shortest chain of imports from a module to each that it depends on, and to itself."""
        routes, queue = {start: [start]}, [start]
        for module in queue:
            for imported in sorted(self.edges[module] - routes.keys()):
                routes[imported] = [*routes[module], imported]
                queue.append(imported)
        return routes

    def cycles(self):
        """The shortest cycle through each module that is in one."""
        found = {}
        for start in sorted(self.modules):
            for route in self.routes(start).values():
                if start in self.edges[route[-1]]:
                    found.setdefault(frozenset(route), " -> ".join([*route, start]))
                    break
        return list(found.values())


if __name__ == "__main__":
    source = Source(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent.parent / "operant")
    faults = [*source.forbidden_imports(), *source.private_imports(), *source.private_attributes(), *source.cycles()]
    print(*dict.fromkeys(faults), sep="\n")
    sys.exit(bool(faults))
