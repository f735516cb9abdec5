"""Lists the public API, and compares it with a release's list. ``python tests/api.py`` prints the list.

A line is a name, with its signature if it has one. The indented lines below it are its members, and a compiled
class's constructor is one of them.
"""

import ast
import functools
import importlib
import inspect
import re
import sys
from pathlib import Path
from pkgutil import resolve_name

import operant
from operant.vector.internal import WorldAttributes

from support import ROOT, public_objects

PACKAGE = Path(operant.__file__).parent
LISTING = ROOT / "tests/data/public_api.txt"
RELEASES = sorted((ROOT / "tests/released/archives").glob("*-api.txt"))

# Public, although no ``__all__`` need list them.
UNEXPORTED = {
    "operant.classic.acrobot": "Acrobot",
    "operant.classic.cartpole": "CartPole",
    "operant.classic.mountain_car": "MountainCar",
    "operant.classic.mountain_car_continuous": "MountainCarContinuous",
    "operant.classic.pendulum": "Pendulum",
    "operant.engine.commands": "CommandQueue SetField",
    "operant.engine.geometry": "Cells Geometry IndexTable Region",
    "operant.lattice.tasks": "crystal_nav heat_seeker hex_pursuit layered_hex",
}
MATHS = "sincos sin cos asin acos wrap_angle exp expm1 log log1p tanh sqrt fabs floor atan2 minimum maximum clip fma"
# What users may cimport.
CONTRACT = {
    "operant.engine.kernel": {
        "Kernel": "num_worlds reward rewards terminated reset step observe derive tick stream uniform normal integer "
        "parameter_row workspace fail"
    },
    "operant.engine.angles": {"": "sincos_each32 sincos_each64"},
    "operant.engine.arithmetic": {"": "divide floor_divide modulo power"},
    "operant.engine.draws": {"": "bernoulli exponential poisson binomial gamma categorical shuffle"},
    "operant.engine.maths32": {"": MATHS},
    "operant.engine.maths64": {"": MATHS},
    "operant.engine.random": {"": "word hash_bits seed_stream draw_bits draw_normal to_unit to_normal to_below"},
    "operant.lattice.propagator": {
        "": "SPARES",
        "Tick": "reads previous writes spare cells dt id key failure",
        "Propagator": "prepare apply",
    },
    "operant.minigrid.cells": {
        "": "Cell kind_of colour_of colour_number EMPTY WALL OPEN_DOOR CLOSED_DOOR LOCKED_DOOR KEY BALL BOX GOAL LAVA "
        "RED GREEN BLUE PURPLE YELLOW GREY"
    },
    "operant.minigrid.kernel": {
        "": "one_step EAST SOUTH WEST NORTH TURN_LEFT TURN_RIGHT FORWARD PICK_UP DROP TOGGLE DONE "
        "Ending GOES_ON SUCCESS FAILURE",
        "Point": "x y",
        "MiniGrid": "width height agent_view_size max_steps grid x y direction carrying mission action lay_out ending "
        "put fill place put_agent place_agent any_colour contains cell ahead",
    },
    "operant.lattice.stencil": {"Stencil": "count sum", "Grid": "space neighbours stencil slope components"},
}


def split(text):
    """At the commas that no bracket encloses."""
    parts, depth = [""], 0
    for character in text:
        depth += (character in "([{<") - (character in ")]}>")
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return [" ".join(part.split()) for part in parts if part.strip()]


def file_of(module, suffix):
    return PACKAGE.parent / (module.replace(".", "/") + suffix)


def block(text, name):
    """The body of a class or struct, or nothing."""
    found = re.search(rf"^(?:cdef |ctypedef )?(?:class|struct) {name}\b.*\n((?:(?: .*)?\n)*)", text, re.M)
    return found[1] if found else ""


def declarations(module, scope=""):
    """The declaration of each name in a .pxd file, or in one of its classes or structs."""
    text = re.sub(r'#.*|"\w+"', "", file_of(module, ".pxd").read_text())
    text = re.sub(r"\([^()]*\)", lambda match: " ".join(match[0].split()), text)
    text = re.sub(r"(?m)^(cdef inline .*:)\n(?: .*\n)*", r"\1\n", text)  # without the bodies of functions
    lines = re.findall(r"^    (\S.*)", block(text, scope), re.M) if scope else text.splitlines()
    found = {}
    for line in lines:
        line = " ".join(re.sub(r"\b(cdef|inline)\b", "", line).split()).removesuffix(":").replace(" (", "(")
        if function := re.search(r"(\w+)\(", line):
            found[function[1]] = line
        elif line:
            first, *others = split(line.partition(" = ")[0])
            kind, _, name = first.rpartition(" ")
            found |= {re.sub(r"\[.*|\W", "", each): f"{kind} {each}".strip() for each in (name, *others)}
    return found


def is_compiled(cls):
    return file_of(cls.__module__, ".pyx").exists() and not inspect.isfunction(vars(cls).get("__init__"))


def written_constructor(cls, suffix=".pyx"):
    """A compiled class's arguments, from its source or its stub. A default that is no literal is ``...``."""
    for base in filter(is_compiled, cls.__mro__):
        body = block(file_of(base.__module__, suffix).read_text(), base.__name__)
        for name in "__init__", "__cinit__", "__new__":
            if found := re.search(rf"def {name}\((.*?)\)(?: -> \w+)?:", body, re.S):
                return f"({', '.join(map(written_parameter, split(found[1])[1:]))})"
    return ""


def written_parameter(text):
    declared, equals, default = text.partition("=")
    name = declared.partition(":")[0] if re.match(r"\**\w+:", declared) else declared
    name = re.sub(r" (not|or) None", "", name).split()[-1]
    try:
        return f"{name}={ast.literal_eval(default.strip())!r}".replace("Ellipsis", "...") if equals else name
    except ValueError:
        return f"{name}=..."


def signature(function):
    """Without annotations, whose spelling varies with the versions of Python and NumPy."""
    found = inspect.signature(function)
    bare = [parameter.replace(annotation=parameter.empty) for parameter in found.parameters.values()]
    return re.sub(r" at 0x\w+", "", str(found.replace(parameters=bare, return_annotation=found.empty)))


def our_classes(cls):
    return [base for base in reversed(cls.__mro__) if base.__module__.partition(".")[0] == "operant"]


def members(cls):
    """Without the names of fields, which only the environments of some kernels have."""
    bases = [base for base in our_classes(cls) if base is not WorldAttributes]
    return {key: value for base in bases for key, value in vars(base).items()}


@functools.cache
def environments():
    """Part of each is compiled, so its source does not show all of its attributes."""
    makers = operant.make, operant.make_multi, operant.adapters.GymEnv, operant.parallel_env
    return [make("CartPole-v1") for make in makers]


def instance_attributes(cls):
    """Those that the class annotates, that its methods assign, or that an environment of its kind has."""
    names = {name for env in environments() if type(env) in cls.__mro__ for name in vars(env)}
    for base in our_classes(cls):
        names.update(inspect.get_annotations(base))
        for method in filter(inspect.isfunction, vars(base).values()):
            if method.__code__.co_filename.startswith(str(PACKAGE)):
                for targets in re.findall(r"^ *((?:[\w., ]+ = )+|self\.\w+:)", inspect.getsource(method), re.M):
                    names.update(re.findall(r"\bself\.(\w+)\b(?!\.)", targets))
    return names


def call_of(thing):
    if not inspect.isclass(thing):
        return signature(thing) if inspect.isroutine(thing) else ""
    constructor = members(thing).get("__init__")
    return signature(constructor).replace("self, ", "") if inspect.isfunction(constructor) else ""


def call_of_member(cls, key):
    if key == "__init__":
        return call_of(cls) or written_constructor(cls)
    member = getattr(cls, key, None)
    return signature(member) if callable(member) and not inspect.isclass(member) else ""


def manual():
    return "\n".join(page.read_text() for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))])


def code_in(text):
    """The snippets of a manual, and the code in its prose."""
    return re.findall(r"```.*?```|`[^`\n]+`", text, re.S)


def contract():
    for module, scopes in CONTRACT.items():
        for scope, names in scopes.items():
            found = declarations(module, scope)
            for name in names.split():
                yield f"cimport {'.'.join(filter(None, [module, scope, name]))}: {found[name]}"


def listed_members(cls, words):
    """An attribute that only instances have is listed if it is among ``words``."""
    keys = {*members(cls), *(instance_attributes(cls) & words)}
    if operant.Kernel in cls.__mro__[1:]:
        keys = {key for key in keys if getattr(cls, key, None) is not getattr(operant.Kernel, key, None)}
    compiled = ["__init__"] if not call_of(cls) and written_constructor(cls) else []
    return compiled + sorted(key for key in keys if not key.startswith("_"))


def public_things():
    things = public_objects()
    for module, names in UNEXPORTED.items():
        things |= {f"{module}.{name}": getattr(importlib.import_module(module), name) for name in names.split()}
    return things


def listing():
    words = set(re.findall(r"\w+", " ".join(code_in(manual()))))
    words.update(re.findall(r"^    (\w+)$", LISTING.read_text(), re.M))  # what is listed stays so
    words.update(*(re.findall(r"^    (\w+)$", path.read_text(), re.M) for path in RELEASES))
    lines, seen = [], {}
    for name, thing in public_things().items():
        first = seen.setdefault(id(thing), name) if callable(thing) else name
        lines.append(name + call_of(thing) if first == name else f"{name} = {first}")
        if first == name and inspect.isclass(thing):
            lines += [f"    {key}{call_of_member(thing, key)}" for key in listed_members(thing, words)]
    return [*lines, *contract()]


def parameters(call):
    """The positional parameters, the keyword-only ones, and the stars that take any others."""
    parts = [part for part in split(call[1:-1]) if part not in ("self", "/")]
    star = next((k for k, part in enumerate(parts) if part.startswith("*")), len(parts))
    stars = {"*" * part.count("*", 0, 2) for part in parts if re.match(r"\*+\w", part)}
    return parts[:star], [part for part in parts[star:] if not part.startswith("*")], stars


def still_takes(old, new):
    """Whether every call that fitted the old signature fits the new one, with the same defaults."""
    if not old or not new:
        return not old
    (old_places, old_keywords, old_stars), (places, keywords, stars) = parameters(old), parameters(new)
    kept = {name: each for each in places + keywords for name in (each, each.partition("=")[0])}
    if not old_stars <= stars or any(each not in kept for each in old_places + old_keywords):
        return False
    added = set(places + keywords) - {kept[each] for each in old_places + old_keywords}
    return [kept[each] for each in old_places] == places[: len(old_places)] and all("=" in each for each in added)


def broken_promises(lines):
    """Those lines of an earlier listing that no longer hold."""
    declared, name, thing = set(contract()), "", None
    for line in lines:
        key, bracket, rest = line.strip().partition("(")
        try:
            if line.startswith("cimport "):
                holds = line in declared
            elif line.startswith(" "):
                exists = hasattr(thing, key) or key in members(thing) or key in instance_attributes(thing)
                holds = exists and still_takes(bracket + rest, call_of_member(thing, key))
            elif " = " in key:
                alias, original = map(resolve_name, key.split(" = "))
                holds = alias is original
            else:
                name, thing = key, None
                thing = resolve_name(name)
                holds = still_takes(bracket + rest, call_of(thing))
        except (AttributeError, ImportError):
            holds = False
        if not holds:
            yield f"{name}.{line.strip()}" if line.startswith(" ") else line


def names_in(text):
    """The full names that a manual spells out, imports, or reaches through a module that it imports."""
    code = "\n".join(code_in(text))
    names = set(re.findall(r"(?<![\w./-])operant(?:\.\w+)+", code))
    for module, imported in re.findall(r"from (operant[\w.]*) c?import (\([^)]*\)|[\w, ]+)", code):
        for name in split(imported.strip("()")):
            original, _, alias = name.partition(" as ")
            names.add(f"{module}.{original}")
            if (PACKAGE.parent / module.replace(".", "/") / original).is_dir():
                uses = re.findall(rf"(?<![\w./]){alias or original}((?:\.\w+)+)", code)
                names.update(f"{module}.{original}{use}" for use in uses)
    return names


def listed_names(lines):
    """Every full name in a listing, and the modules that hold them."""
    names, owner = set(), ""
    for line in lines:
        name = re.search(r"[\w.]+", line.removeprefix("cimport "))[0]
        owner = owner if line.startswith(" ") else name
        parts = (f"{owner}.{name}" if line.startswith(" ") else name).split(".")
        names.update(".".join(parts[: k + 1]) for k in range(len(parts)))
    return names


if __name__ == "__main__":
    sys.stdout.writelines(f"{line}\n" for line in listing())
