"""A Griffe extension that completes what mkdocstrings reads from Operant's source.

Griffe reads a compiled module's stub, which has the types but no text, so the docstrings come from the built module.
A docstring's mentions of public names and of the manual's pages become links.
"""

from __future__ import annotations

import dataclasses
import inspect
import itertools
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from pkgutil import resolve_name

import griffe

sys.path.append(str(Path(__file__).parent))  # Griffe loads this file by its path
from links import documented_names, with_page_links, with_topics_listed


def objects_in(parent: griffe.Object) -> Iterator[griffe.Object]:
    for member in parent.members.values():
        if isinstance(member, griffe.Object):
            yield member
            yield from objects_in(member)


def built_docstring(stub: griffe.Object) -> str | None:
    """Only the object's own: Python gives an undocumented constant or constructor the docstring of its type."""
    if stub.is_module or stub.filepath.suffix != ".pyi":
        return None
    if stub.name.startswith("__") or (stub.is_attribute and "property" not in stub.labels):
        return None
    try:
        built = resolve_name(f"{stub.module.path}:{stub.path.removeprefix(stub.module.path + '.')}")
    except AttributeError:  # a name for type checkers alone
        return None
    return inspect.cleandoc(built.__doc__ or "")


def add_classic_tasks(package: griffe.Module) -> None:
    """Each is one file with no stub, so its class and constructor are read from the Cython."""
    for path in sorted(package.filepath.parent.glob("[a-z]*.pyx")):
        source = path.read_text(encoding="utf-8")
        classes = re.findall(r"^cdef class (\w+).*?^    (def __init__\(.*?\):)$", source, re.M | re.S)
        stub = "".join(f"class {name}:\n    {constructor} ...\n" for name, constructor in classes)
        package.set_member(path.stem, griffe.visit(path.stem, path.with_suffix(".pyi"), stub, parent=package))


def complete_stub(cls: griffe.Class) -> None:
    """Griffe shows neither a constructor that is written as ``__new__`` nor a method that has only overloads."""
    if "__new__" in cls.members and "__init__" not in cls.members:
        cls.set_member("__init__", griffe.Function("__init__", parameters=cls["__new__"].parameters))
    for name, overloads in cls.overloads.items():
        if overloads and name not in cls.members:
            cls.set_member(name, overloads[-1])


def use_real_defaults(cls: griffe.Class) -> None:
    """Show the default of a dataclass field that a helper declares, such as ``dt: float = number(10.0, low=0)``."""
    for field in dataclasses.fields(resolve_name(f"{cls.module.path}:{cls.name}")):
        member = cls.members.get(field.name)
        value = getattr(member, "value", None)
        if isinstance(value, griffe.ExprCall) and value.canonical_path != "dataclasses.field":
            if field.default is dataclasses.MISSING:
                member.value = None
            elif isinstance(field.default, int | float | str | None):
                member.value = repr(field.default)


def adopt_private_bases(cls: griffe.Class, documented: set[str]) -> None:
    """Show what a class inherits from bases that have no entry of their own."""
    bases = cls.mro()
    elsewhere = {base.path for entry in bases if entry.path in documented for base in (entry, *entry.mro())}
    for name, member in cls.inherited_members.items():
        if not name.startswith("_") and member.target_path.rpartition(".")[0] not in elsewhere:
            cls.set_member(name, griffe.Alias(name, member.target_path))


def as_markdown(docstring: str, names: dict[str, str]) -> str:
    def link_to_name(code: re.Match[str]) -> str:
        return f"[`{code[1]}`][{names[code[1]]}]" if code[1] in names else code[0]

    text = re.sub(r"``([\w.]+)``", link_to_name, with_page_links(docstring))
    if len(re.findall(r"(?m)^[A-Z][a-z]+: ", text)) > 2:  # an environment's actions, observations, reward and so on
        text = with_topics_listed(text)
    return text


class GroupedDocstring(griffe.Docstring):
    """Keeps an item such as ``low, high : float`` as one. Griffe repeats it, with the first default for every name."""

    def parse(self, parser: griffe.Parser | None = None, **options: object) -> list[griffe.DocstringSection]:
        sections = super().parse(parser, **options)
        for section in sections:
            if isinstance(section, griffe.DocstringSectionParameters | griffe.DocstringSectionOtherParameters):
                # The names of one item share the very same description.
                groups = itertools.groupby(section.value, lambda each: id(each.description or each))
                section.value = [self._joined(list(group)) for _, group in groups]
        return sections

    def _joined(self, group: list[griffe.DocstringParameter]) -> griffe.DocstringParameter:
        if len(group) == 1:
            if group[0].name.startswith("*"):  # Griffe gives it the default () or {}
                group[0].value = None
            return group[0]
        known = self.parent.parameters
        defaults = [str(known[each.name].default or "") for each in group if each.name in known]
        shown = ", ".join(defaults if len(set(defaults)) > 1 else defaults[:1]) if all(defaults) else None
        name = ", ".join(each.name for each in group)
        return griffe.DocstringParameter(
            name, description=group[0].description, annotation=group[0].annotation, value=shown or None
        )


class Docstrings(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, loader: griffe.GriffeLoader, **kwargs: object) -> None:
        if pkg.name != "operant":
            return
        add_classic_tasks(pkg["classic"])
        names = documented_names()
        for each in objects_in(pkg):
            if each.is_class:
                complete_stub(each)
            text = each.docstring.value if each.docstring else built_docstring(each)
            if text:
                each.docstring = GroupedDocstring(
                    as_markdown(text, names),
                    parent=each,
                    parser=loader.docstring_parser,
                    parser_options=loader.docstring_options,
                )
            if each.is_class and each.parent.is_module and "dataclass" in each.labels:
                use_real_defaults(each)
        # Constructors come first, or the fields that a class adopts below would be listed as its own, in another order.
        griffe.DataclassesExtension().on_package(pkg=pkg)
        entries = [pkg[name.removeprefix("operant.")] for name in names.values()]
        classes = {entry.canonical_path: pkg.modules_collection[entry.canonical_path] for entry in entries}
        for each in classes.values():
            if each.is_class:
                adopt_private_bases(each, set(classes))
