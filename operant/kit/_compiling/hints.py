"""A hint for each mistake that Python programmers make in a kernel, chosen from the compiler's error and the line."""

from __future__ import annotations

import re

_MATHS = "sin|cos|sincos|asin|acos|atan2|tanh|exp|expm1|log|log1p|sqrt|fabs|floor|fma|minimum|maximum|clip|wrap_angle"
_DRAWS = "bernoulli|exponential|poisson|binomial|gamma|categorical|shuffle"
_NO_GIL = r"without (the )?(gil|GIL)"
_HELPER = "`cdef inline float name(float x) noexcept nogil:`"
_INDEX_IT = (
    "A memoryview has no arithmetic of its own. Give it an index for each axis, with the world last: `self.x[i]` or "
    "`self.position[k, i]`."
)
_LIST = (
    "A list is a Python object, which a hook cannot make. Use a C array of fixed size, declared at the top of the "
    "function: `cdef int[4] moves = [1, 0, -1, 0]`. If it grows, keep a count beside it."
)

# What a user of Gymnasium may expect a kernel to have.
_GYMNASIUMS = {
    "truncated": "A kernel does not set `truncated`. Pass `max_episode_steps` to `super().__init__` for a time limit.",
    "done": "To end an episode, set `self.terminated[i]`.",
    "num_envs": "A hook is given only some of the worlds. Loop over them with `for i in range(start, stop)`.",
}

# A pattern in the errors of a line, a pattern in that line, and the hint. The first that fits is given.
_HINTS = [
    (
        r"\.pxd' not found|is not an extension type",
        r"\bKernel\b",
        "Import the base class with `cimport`, exactly so: `from operant.engine.kernel cimport Kernel`.",
    ),
    ("is not an extension type", "", "The base of a `cdef class` must be another, defined above it or cimported."),
    (
        r"\.pxd' not found",
        r"^from operant\.engine\.(maths32|maths64) ",
        f"{{1}} has {_MATHS.replace('|', ', ')}. Other functions are in `libc.math`. For a constant, write "
        "`cdef const float PI = 3.14159265`.",
    ),
    (
        r"\.pxd' not found",
        "",
        "`cimport` found no such module or name. A hook's functions are in operant.engine.maths32, maths64, arithmetic "
        "and draws, and in `libc.math`. Anything written in Python takes `import`.",
    ),
    (
        "Signature not compatible",
        r"\breset\(",
        "This hook's first line must be exactly `cdef void reset(self, Py_ssize_t i) noexcept nogil:`.",
    ),
    (
        "Signature not compatible",
        r"\b(step|observe|derive)\(",
        "This hook's first line must be exactly "
        "`cdef void {1}(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:`.",
    ),
    (
        "Signature not compatible|Overriding final methods",
        "",
        "A base class has a method of this name. Rename yours. To override a method, it must not be `inline`, and "
        "yours must have the same types and `noexcept nogil`.",
    ),
    (
        "Assignment to const",
        r"^cdef const ",
        "`const` takes only a number, or arithmetic on plain numbers such as `2 * 3.14159`. Leave out `const` for an "
        "array, or for a value that is computed from other names.",
    ),
    (
        "Calling non-function type",
        r"\bself\.(state|parameter|option|derived|output|info|table|actions|action_mask|turns|view)\(",
        "`self.{1}` is a method of Kernel, and the class's attribute of that name hides it. Rename the attribute.",
    ),
    (
        "has Python locals or temporaries",
        "",
        "An argument or a local of this function is a Python object. Give each a C type. For a flag that is `bint`, "
        "since `bool` is Python's.",
    ),
    (r"Python\.h", "", "Install Python's headers, as with `apt install python3-dev`."),
    (
        _NO_GIL,
        r"\bprint\(",
        "A hook cannot call Python's `print`. Add `from libc.stdio cimport printf`, and write "
        '`printf("%g\\n", self.x[i])`. Or, while you debug, put the line in a `with gil:` block.',
    ),
    (
        _NO_GIL,
        rf"\b(?:self|random|rng)\.({_DRAWS})\(",
        "`{1}` is a function that takes the world's random generator. Add `from operant.engine.draws cimport {1}`, "
        "and call `{1}(self.stream(i), ...)`.",
    ),
    (
        r"undeclared name|Python global",
        rf"(?<![\w.])({_DRAWS})\(",
        "Import this function with `cimport`: `from operant.engine.draws cimport {1}`.",
    ),
    (
        _NO_GIL,
        r"\b(random|rng)\.\w+\(|\b(randint|randrange|choice|gauss)\(",
        "A hook cannot use Python's or NumPy's random numbers. Use the world's own generator, which follows from its "
        "seed: `self.uniform(i, 0, 1)`, `self.normal(i, 0, 1)` or `self.integer(i, low, high)`.",
    ),
    (
        _NO_GIL,
        rf"\bmath\.({_MATHS})\(",
        "Python's `math` cannot run in a hook. Write `from operant.engine.maths32 cimport {1}`, and call `{1}`.",
    ),
    (
        _NO_GIL,
        r"\bmath\.",
        "Python's `math` cannot run in a hook. Take functions from C, as in `from libc.math cimport tan`. For a "
        "constant, write `cdef const float PI = 3.14159265`.",
    ),
    (
        _NO_GIL,
        r"\b(np|numpy)\.",
        "NumPy cannot run in a hook. Work on one number at a time, in a loop, with functions such as `clip` and "
        "`sqrt` from operant.engine.maths32. For a small array, write `cdef float a[4]` at the top of the function.",
    ),
    (
        r"undeclared name|Python global",
        rf"(?<![\w.])({_MATHS})\(",
        "Import this function with `cimport`: `from operant.engine.maths32 cimport {1}`.",
    ),
    (
        r"Python return type cannot be declared nogil",
        "",
        f"Give the helper a C type for its result and for each argument: {_HELPER}. Write `void` for no result, "
        "and `(float, float)` for two.",
    ),
    (
        "Constructing Python tuple",
        r"^return\b[^(]*,|^return \(.*,|^\w+, *[\w, ]+= *[\w.]+\(",
        "To return several values, declare their types: `cdef inline (float, float) name(float x) noexcept nogil:`.",
    ),
    (
        "Constructing Python tuple",
        r"^\w+, *[\w, ]+= *self\.\w+\[[^][]*\]$",
        "A memoryview cannot be unpacked. Read one value at a time: `x, y = self.action[0, i], self.action[1, i]`.",
    ),
    (
        _NO_GIL,
        r"^for .* in (?!range\()",
        "A hook can loop only over a `range`. Write `for k in range(n):` and index with `k`. Keep constant values in a "
        "C array: `cdef int[4] DX = [1, 0, -1, 0]` at the top of the file.",
    ),
    ("Constructing Python list", "", _LIST),
    (_NO_GIL, r"=\s*(\[|list\()|\.append\(", _LIST),
    (
        _NO_GIL,
        r"=\s*(\{|dict\(|set\()",
        "A dict or a set is a Python object, which a hook cannot make. Number its keys, and use a C array such as "
        "`cdef float pay[4]`, or a `self.table` from `__init__`.",
    ),
    (
        "gil-requiring",
        r"(?<![\w.])(sum|any|all|sorted|round|divmod|min|max|zip|enumerate)\(",
        "Python's `{1}` cannot run in a hook. Write it out with a loop or with operators. `min` and `max` of several "
        "numbers do work, and `rint` from `libc.math` rounds as Python does.",
    ),
    (
        _NO_GIL,
        r"(?<![\w.])len\(",
        "Only a memoryview has a `len` in a hook. Keep a C array's size in a constant, as in `cdef enum: SIZE = 4`.",
    ),
    (
        _NO_GIL,
        r"[\w\]]\.(sum|mean|min|max|any|all|argmin|argmax|fill|copy)\(",
        "A memoryview has no `{1}` method. Write a loop over its items.",
    ),
    (
        "Not allowed in a constant expression",
        "",
        "A C array's size is fixed when it is compiled. Give it the largest size that you need, as in "
        "`cdef enum: MAX_SIZE = 64`, or keep the values in a field, whose shape may come from an argument.",
    ),
    (
        "Empty declarator",
        r"^cdef .*, *\w+ *= *[^,]+,",
        "`cdef` does not unpack. Give each name its own value: `cdef const int DOWN = 0, UP = 1`.",
    ),
    ("cdef statement not allowed here", "", "Move the `cdef` line to the top of the function, outside loops and `if`."),
    (
        r"No C inplace power|invalid operands to binary (%|expression)",
        r"(\*\*|%)=",
        "`{1}=` does not work on this element of a memoryview. Write it out: `x[i] = x[i] {1} y`.",
    ),
    (
        r"Cannot assign type '(float|double)' to|Invalid index for memoryview specified, type (float|double)",
        "",
        "C does not turn a float into an integer by itself. Write `<int>x`, which drops the fraction, or declare the "
        "field with `dtype=np.int32` and keep it in an `int[::1]`.",
    ),
    (r"'[\w ]+\[[:1, ]+\]' to '[\w ]+'|Invalid operand types.*\[[:1, ]+\]|to memoryviewslice", "", _INDEX_IT),
    (
        "wrong number of arguments",
        r"self\.(uniform|normal|integer|tick|fail)\(",
        "`self.{1}` takes the world's index first, and has no defaults: `self.uniform(i, low, high)`, "
        "`self.normal(i, mean, deviation)`, `self.integer(i, low, high)`.",
    ),
    (
        "Return with value in void function",
        "",
        "A hook returns nothing. It writes its results to fields, and `step` also writes `self.reward[i]` and "
        "`self.terminated[i]`.",
    ),
]
ANY_OBJECT = (
    "A hook runs without the GIL, so it cannot use Python objects. Give each local a C type, as in `cdef float speed`, "
    "and move work that needs Python to `__init__`, or to a `before_step` or `after_step` method."
)


def hint(errors: list[tuple[int, str]], line: str, module: str) -> str | None:
    """``errors`` are the columns and messages for one ``line``, and ``module`` is the text of all the sources."""
    messages = "\n".join(message for _, message in errors)
    if advice := _hint_for_declarations(messages, line, module):
        return advice
    for in_messages, in_line, text in _HINTS:
        if re.search(in_messages, messages) and (found := re.search(in_line, line.strip())):
            return text.replace("{1}", found[1]) if "{1}" in text else text
    for column, message in errors:
        if advice := _hint_for_name(message, line[:column], line[column:], module):
            return advice
    return ANY_OBJECT if re.search(_NO_GIL, messages) else None


def _hint_for_declarations(messages: str, line: str, module: str) -> str | None:
    """For errors whose cause is in how another line declares something."""
    if "cdef statement not allowed here" in messages:
        enclosing = re.findall(r"^\w.*", module.partition(f"\n{line}")[0], re.M)
        if enclosing and enclosing[-1].startswith("class "):
            return f"Only a `cdef class` can have `cdef` lines. Write `cdef {enclosing[-1]}`."
    if "Compiler crash" in messages:  # as Cython does when a memoryview is multiplied
        for name in re.findall(r"\bself\.(\w+)\b(?![\[(.])", line):
            if re.search(rf"^\s*cdef [\w ]+\[[:1, ]+\] [\w, ]*\b{name}\b", module, re.M):
                return f"`self.{name}` needs an index. {_INDEX_IT}"
    return None


def _hint_for_name(message: str, before: str, after: str, module: str) -> str | None:
    """Cython points at a call's bracket, an attribute's dot and a name's first letter."""
    if "gil-requiring" in message and (called := re.search(r"\w+$", before)):
        name = called[0]
        if re.search(rf"^\s*def {name}\(", module, re.M):
            return f"`{name}` is a Python function, which a hook cannot call. Declare it with C types: {_HELPER}."
        if re.search(rf"^\s*cp?def [^=\n]*\b{name}\(", module, re.M):
            return f"A hook can call only `nogil` helpers. End the declaration of `{name}` with `noexcept nogil:`."
    if "Python attribute" in message and before.endswith("self") and (found := re.match(r"\.(\w+)\b(?!\()", after)):
        return _GYMNASIUMS.get(found[1]) or (
            f"`{found[1]}` is misspelt, or missing from the class's `cdef` lines. Declare it there, as in "
            f"`cdef float[::1] {found[1]}` for a field or `cdef int {found[1]}` for a number."
        )
    if "Python global" in message and (found := re.match(r"\w+\b(?![(.])", after)):
        name = found[0]
        if re.search(rf"^{name}\s*=\s*([\[({{]|np\.)", module, re.M):
            return f"`{name}` is a Python object. Make it a `self.table`, or a C array: `cdef int[2] {name} = [1, -1]`."
        if assigned := re.search(rf"^(?:\w+, *)*{name}(?:, *\w+)*\s*=\s*([^#\n]*)", module, re.M):
            if re.fullmatch(r"[-\d_, ]+|range\(\d+\)", assigned[1].strip()):
                return f"`{name}` is a Python object. Make it a C constant, as in `cdef enum: {name} = 2`."
            return f"`{name}` is a Python object. Make it a C constant, as in `cdef const float {name} = 1.5`."
    if "Converting to Python object" in message and (called := re.search(r"(\w+)\([^()]*$", before)):
        return _hint_for_arguments(called[1], module)
    return None


def _hint_for_arguments(function: str, module: str) -> str | None:
    declared = re.search(rf"^\s*cp?def [^=\n]*\b{function}\(([^)]*)\)", module, re.M)
    for argument in declared[1].split(",") if declared else ():
        if (name := argument.strip()).isidentifier() and name != "self":
            return f"The argument `{name}` of `{function}` has no C type. Give it one, as in `Py_ssize_t {name}`."
    return None
