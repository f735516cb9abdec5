"""Tells the C compiler what the kernel contract promises about memory. docs/reference/cython.md gives the rules.

Without ``#pragma GCC ivdep`` the compiler tests every pair of fields for overlap on each call, and gives up on
large kernels. With it, a dependent loop computes wrong values. So a loop in doubt goes without.

A byte store may alias anything, so after each one the compiler reloads the address and strides of every memoryview.
``restrict`` on ``self`` says that no store to an array changes the kernel object itself.

This reads the generated C, where includes, base classes and keyword arguments have been resolved.
"""

from __future__ import annotations

import re

from operant._utils.c_file import KERNEL, CFile, UnknownCythonError, split_arguments

PRAGMA = "#if defined(__GNUC__) && !defined(__clang__)\n#pragma GCC ivdep\n#endif\n"

_RANGE = ["__pyx_v_start", "__pyx_v_stop"]

# In the source.
_OPTED_IN = re.compile(r"for\b.*#\s*operant:\s*independent\b")
_OVER_WORLDS = re.compile(r"for\s+\w+\s+in\s+range\(\s*start\s*,\s*stop\s*\)\s*:")

# In the C.
_HINTED = re.compile(re.escape(PRAGMA) + r"(?= +for \(__pyx_)")
_COUNTED_LOOP = re.compile(r" +for \((__pyx_t_\d+) = ([^;]+); [^;]+;.*\) \{$")
_LOOP_FROM_START = re.compile(r"\s+for ?\([^;]*= ?\w*_start;")
_IMPORTS_KERNEL = re.compile(r'"operant\.engine\.kernel", "Kernel"')
_RANGE_CHANGED = re.compile(r"\b__pyx_v_(start|stop) ?([-+*/%&|^]|<<|>>)?=(?!=)|&\(*__pyx_v_(start|stop)\b")
_WORKSPACE = re.compile(r"(Kernel_|[>.])workspace\(")
_LOCAL_ARRAY = re.compile(r"  [\w *]+\b__pyx_v_\w+(\[[^;=]+\])+;$")
_INDEXED_STORE = re.compile(r" +(\(*__pyx_v_\w+\[.*?) \S?= ")
_SELF = re.compile(r"\*(?:__restrict )?__pyx_v_self\b")
_TAKES_GIL = re.compile(r"PyGILState_Ensure\(")
_NEEDS_GIL = "  __Pyx_RefNannyDeclarations"
_STRUCT = re.compile(r"\nstruct __pyx_(?:obj|t)_(\w+) \{\n(.*?)^\};", re.M | re.S)
_MEMBER = re.compile(r"^  (?!__Pyx_memviewslice ).*?(\w+)(\[.*\])?;$", re.M)
_MEMBER_USE = re.compile(r"->(?:__pyx_base\.)*([\w.]+)( [-+*/%&|^]?= )?")
_MEMBER_ADDRESS = re.compile(r"\(&[^&;]*?->(?:__pyx_base\.)*(\w+)[\w.]*\)")
_COPY = re.compile(r" +(__pyx_[tv]_\w+) = (.*);$")


def add_hints(text: str, has_pxd: bool) -> str:
    """The C with the hints exactly where they belong, whatever it had before.

    ``has_pxd`` says that the module has a .pxd file, through which other modules may call its methods.
    """
    if not any(sign in text for sign in (KERNEL, "operant.engine.kernel", "operant:")):  # no kernel, and no opting in
        return text
    c_file = CFile(_HINTED.sub("", text))
    _check_shape(c_file)
    loops = {number: c_file.source(number) for number, line in enumerate(c_file.lines) if _COUNTED_LOOP.match(line)}
    chosen = {number for number, source in loops.items() if _OPTED_IN.match(source)}
    if KERNEL in c_file.method_tables:
        for method in _methods_given_the_range(c_file, has_pxd):
            for number in loops.keys() & c_file.functions[method]:
                if _OVER_WORLDS.match(loops[number]) and " = __pyx_v_start; " in c_file.lines[number]:
                    chosen.add(number)
    lines = [PRAGMA + line if number in chosen else line for number, line in enumerate(c_file.lines)]
    if KERNEL in c_file.method_tables:
        attributes, exposed = _attributes(c_file)
        for method, body in c_file.functions.items():
            if KERNEL in c_file.lineage(c_file.owner(method)):
                reached = (line for span in c_file.reached(body) for _, line in c_file.code(span))
                changes = any(_may_change_kernel(line, attributes, exposed) for line in reached)
                pointer = "*__pyx_v_self" if changes else "*__restrict __pyx_v_self"
                lines[body.start] = _SELF.sub(pointer, lines[body.start])
    return "\n".join(lines[1:])


def _check_shape(c_file: CFile) -> None:
    """A pattern that no longer matched would cost the speed in silence."""
    c_file.check_shape()
    if _IMPORTS_KERNEL.search(c_file.text) and KERNEL not in c_file.method_tables:
        raise UnknownCythonError("the class Kernel cannot be found")
    for number, line in enumerate(c_file.lines):
        if _LOOP_FROM_START.match(line) and _OVER_WORLDS.match(c_file.source(number)) and not _COUNTED_LOOP.match(line):
            raise UnknownCythonError(f"a loop over worlds has become `{line.strip()}`")


def _attributes(c_file: CFile) -> tuple[set[str], set[str]]:
    """The kernels' attributes, memoryviews aside, and the members of any struct that a pointer may lead into."""
    attributes, exposed = set(), set(_MEMBER_ADDRESS.findall(c_file.text))
    for struct, body in _STRUCT.findall(c_file.text):
        for name, sizes in _MEMBER.findall(body):
            if KERNEL in c_file.lineage(struct):
                attributes.add(name)
            if sizes:
                exposed.add(name)
    return attributes, exposed


def _may_change_kernel(line: str, attributes: set[str], exposed: set[str]) -> bool:
    """Python, a pointer to an attribute and a second reference all reach the kernel by other ways than ``self``."""
    if line.startswith(_NEEDS_GIL) or _TAKES_GIL.search(line):
        return True
    uses = ((path.split("."), assigned) for path, assigned in _MEMBER_USE.findall(line))
    return any(names[0] in attributes and (assigned or not exposed.isdisjoint(names)) for names, assigned in uses)


def _methods_given_the_range(c_file: CFile, has_pxd: bool) -> set[str]:
    """The kernels' methods in which ``start`` and ``stop`` can only be the worlds that the engine handed to a hook."""
    hooks, helpers = set(), set()
    for method, body in c_file.functions.items():
        parameters = c_file.parameters(method)
        if KERNEL not in c_file.lineage(c_file.owner(method)) or not set(_RANGE) <= set(parameters):
            continue
        if any(_RANGE_CHANGED.search(line) for _, line in c_file.code(body)) or _shares_scratch_memory(c_file, body):
            continue
        if c_file.method_name(method) in ("step", "observe", "derive"):
            if parameters[1:] == _RANGE:
                hooks.add(method)
        elif not has_pxd and not _declared_elsewhere(c_file, method):
            helpers.add(method)

    proven = hooks
    while found := {helper for helper in helpers - proven if _only_handed_the_range(c_file, helper, proven)}:
        proven |= found
    return proven


def _slot(c_file: CFile, method: str) -> str:
    """A method's name in its class's table. Cython changes one that C reserves."""
    assignment = re.search(rf"\.(\w+) = \(.*\){method};", c_file.text)
    return assignment[1] if assignment else c_file.method_name(method)


def _declared_elsewhere(c_file: CFile, method: str) -> bool:
    """Whether it overrides a method of a cimported base, whose calls are not in this file."""
    member = f"(*{_slot(c_file, method)})("
    bases = c_file.lineage(c_file.owner(method))
    return any(member in c_file.method_tables[base] and f" __pyx_vtable_{base};" not in c_file.text for base in bases)


def _only_handed_the_range(c_file: CFile, helper: str, callers: set[str]) -> bool:
    """Whether every use of ``helper`` is a call in which one of ``callers`` passes on its own start and stop."""
    slot, parameters = _slot(c_file, helper), c_file.parameters(helper)
    use = re.compile(rf"(?:\b{helper}|(?:->|__pyx_base\.){slot})\b(\(?)")  # directly, or through any table of methods
    called = False
    for number, line in c_file.code(range(len(c_file.lines))):
        if line.startswith(("static ", "  __pyx_vtable_")):  # these only declare it
            continue
        for match in use.finditer(line):
            passed = dict(zip(parameters, split_arguments(line[match.end() :]), strict=False))
            inside = any(number in c_file.functions[caller] for caller in callers)
            if not (match[1] and inside and all(passed.get(bound) == bound for bound in _RANGE)):
                return False
            called = True
    return called


def _shares_scratch_memory(c_file: CFile, body: range) -> bool:
    """Whether worlds may take turns with one piece of memory: independent in meaning, but not in addresses.

    A local array is safe while every world stores to the same elements, since the compiler then sees the overlap.
    """
    functions = [[line for _, line in c_file.code(span)] for span in c_file.reached(body)]
    lines = [line for function in functions for line in function]
    if any(map(_WORKSPACE.search, lines)):
        return True
    return any(map(_LOCAL_ARRAY.match, lines)) and any(map(_stores_at_a_varying_index, functions))


def _stores_at_a_varying_index(lines: list[str]) -> bool:
    """Whether an array or pointer is written at an index made of more than constants and inner loops' counters."""
    fixed: set[str] = set()

    def is_fixed(expression: str) -> bool:
        return set(re.findall(r"__pyx_[tv]_\w+", expression)) <= fixed

    for line in lines:
        if store := _INDEXED_STORE.match(line):
            if not is_fixed(store[1].partition("[")[2]):
                return True
        elif assignment := _COUNTED_LOOP.match(line) or _COPY.match(line):
            name, value = assignment.groups()
            if is_fixed(value):
                fixed.add(name)
            else:
                fixed.discard(name)
    return False
