"""The builds of a kernel's compiled classes: what their source shows, and what rebuilding them leaves out."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from operant.engine import Kernel
from operant.engine.internal import is_compiled
from operant.kit._checking.outcomes import Fault, Outcomes, Tested, Untested
from operant.kit._compiling.cache import cached_build
from operant.kit._compiling.loader import SOURCES
from operant.kit._compiling.remarks import Analysis, Loop
from operant.kit._compiling.sources import Sources

_MAX_LISTED = 5
_LINKS_A_LIBRARY = re.compile(rb"^#\s*distutils:\s*(libraries|extra_objects)\s*=(?![ \t]*m[ \t]*$)", re.M)
_SANITIZED = "no memoryview or C array is indexed out of bounds, and AddressSanitizer saw no stray pointer"


def compiled_classes(kind: type) -> list[type]:
    """Those of a kernel's class and its bases that may have compiled hooks."""
    return [cls for cls in kind.__mro__ if issubclass(cls, Kernel) and cls is not Kernel and is_compiled(cls)]


def _sources_of(cls: type) -> Sources | None:
    if cls in SOURCES:
        return SOURCES[cls]
    binary = Path(sys.modules[cls.__module__].__file__ or "")
    source = binary.with_name(f"{cls.__module__.rpartition('.')[2]}.pyx")
    return Sources.read(source, cls.__module__) if source.is_file() else None


def _modules_extending(module: str) -> list[str]:
    """Those with a compiled subclass of one of this module's helper classes, whose methods its hooks may call."""
    members = vars(sys.modules[module]).values() if module in sys.modules else ()
    classes = [cls for cls in members if isinstance(cls, type) and cls.__module__ == module]
    helpers = [cls for cls in classes if is_compiled(cls) and not issubclass(cls, Kernel)]
    for cls in helpers:
        helpers += filter(is_compiled, type.__subclasses__(cls))
    return sorted({cls.__module__ for cls in helpers})


def _class_lines(sources: Sources, name: str) -> Iterator[tuple[str, str]]:
    """The place and the code of each line in a class's body."""
    for file, contents in sources.files.items():
        inside = False
        for number, line in enumerate(contents.splitlines(), 1):
            code = line.decode(errors="replace").partition("#")[0]
            if code[:1].strip():
                inside = bool(re.match(rf"cdef class {re.escape(name)}\b", code))
            elif inside:
                yield f"{sources.relative(file)}:{number}", code.strip()


def _listed(items: Iterable[str]) -> str:
    unique = list(dict.fromkeys(items))
    more = f" and {len(unique) - _MAX_LISTED} more" if len(unique) > _MAX_LISTED else ""
    return ", ".join(unique[:_MAX_LISTED]) + more


class Builds:
    """The modules that define some kernel classes and their bases."""

    def __init__(self, kinds: Iterable[type]) -> None:
        classes = list(dict.fromkeys(cls for kind in kinds for cls in compiled_classes(kind)))
        self._classes = classes
        found = {cls.__module__: _sources_of(cls) for cls in classes}
        self.sources = {module: sources for module, sources in found.items() if sources}
        self._without_source = [module for module in found if module not in self.sources]
        self._builds = {module: cached_build(sources) for module, sources in self.sources.items()}
        records = (self._builds[c.__module__].classes.get(c.__name__) for c in classes if c.__module__ in self._builds)
        self._analyses: list[Analysis] = list(filter(None, records))
        reached = [module for analysis in self._analyses for module in analysis["cimports"]]
        reached += [extending for module in self.sources for extending in _modules_extending(module)]
        self._foreign = [module for module in reached if module not in found]

    def loops(self) -> list[Loop]:
        return [Loop(**fields) for analysis in self._analyses for fields in analysis["loops"]]

    def rebuild(self, sanitize: bool) -> dict[str, str]:
        """Compile each module with checks. Returns the binaries that replace installed modules."""
        builds = {module: cached_build(sources, True, sanitize=sanitize) for module, sources in self.sources.items()}
        return {module: str(build.binary) for module, build in builds.items() if self.sources[module].module}

    def arithmetic(self) -> Outcomes:
        for build in self._builds.values():
            for found in build.arithmetic:
                yield Fault(f"{found.file}:{found.line}: `{found.source}`. {found.problem}", found.remedy)
        yield from self._coverage()

    def _lines(self) -> list[tuple[str, str]]:
        return [
            line
            for cls in self._classes
            if cls.__module__ in self.sources
            for line in _class_lines(self.sources[cls.__module__], cls.__name__)
        ]

    def attributes(self, several_agents: bool) -> Outcomes:
        """Says nothing unless the class hides a memoryview that the engine reads."""
        lines = self._lines()
        for name in ("reward", "terminated", "rewards") if several_agents else ("reward", "terminated"):
            if not any(re.search(rf"\bself\.{name}\[", text) for _, text in lines):
                continue
            for place, text in lines:
                if re.match(rf"cdef [\w ]+\[[:1, ]+\] *(\w+, *)*{name}\b *(,|$)", text):
                    yield Fault(
                        f"{place}: `{text}`. This `{name}` hides Kernel's own, which is the one that the engine reads.",
                        f"Remove `{name}` from that line and from `__init__`, or give yours another name.",
                    )

    def rewards(self) -> Outcomes:
        """For a kernel of several agents."""
        lines = self._lines()
        if not any(re.search(r"\bself\.rewards\b", text) for _, text in lines):
            for place, text in lines:
                if re.search(r"\bself\.reward\b", text):
                    yield Fault(
                        f"{place}: `{text}`. `self.reward` is the first agent's reward, so the others always get 0.",
                        "Write `self.rewards[agent, i]`, where `agent` is the index in the dict of action spaces.",
                    )
        if self.sources:
            yield Tested()

    def gil(self) -> Outcomes:
        remedy = (
            "Declare each function that it calls `noexcept nogil`, and remove `with gil`. Report errors with "
            "`self.fail`, and put Python code in a `before_step` or `after_step` method."
        )
        for analysis in self._analyses:
            for hook, where in analysis["gil"]:
                yield Fault(f"`{hook}` takes the GIL at {where}, so only one thread runs at a time.", remedy)
        yield from self._coverage()

    def memory(self, no_sanitizer: str | None) -> Outcomes:
        """What a run of the rebuilt modules has covered. ``no_sanitizer`` says why it had no AddressSanitizer."""
        if self.sources and no_sanitizer:
            pointers = _listed(place for build in self._builds.values() for place in build.unchecked)
            yield Untested(f"pointers{f' (at {pointers})' if pointers else ''} and code in C, since {no_sanitizer}")
        files = (text for sources in self.sources.values() for text in sources.files.values())
        if any(_LINKS_A_LIBRARY.search(text) for text in files):
            yield Untested("the libraries that it links to")
        yield from self._coverage("" if no_sanitizer else _SANITIZED)

    def _coverage(self, claim: str = "") -> Outcomes:
        if self._without_source:
            yield Untested(f"{_listed(self._without_source)}, which was installed without its .pyx file")
        if self._foreign:
            yield Untested(f"compiled code in, or reached through, {_listed(self._foreign)}")
        if self.sources:
            yield Tested(claim)
