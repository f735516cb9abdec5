"""The built site's links lead somewhere, and its reference shows each method and the true arguments.

MkDocs' strict mode sees neither: it checks links before the docstrings are added, and Griffe reads stubs, not modules.
"""

import html
import inspect
import re
import subprocess
import sys
from pkgutil import resolve_name

import pytest

import api
from support import ROOT

pytestmark = pytest.mark.slow

REFERENCE = "\n".join(page.read_text() for page in sorted((ROOT / "docs/reference").glob("*.md")))
OPTIONS = dict(re.findall(r"^::: (operant(?:\.\w+)+)\n((?: .*\n)*)", REFERENCE, re.M))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The HTML of each page."""
    pytest.importorskip("mkdocstrings")
    folder = tmp_path_factory.mktemp("site").resolve()
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", folder]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return {page: page.read_text(encoding="utf-8") for page in folder.rglob("*.html") if page.name != "404.html"}


@pytest.fixture(scope="module")
def signatures(site):
    """Those of the reference's headings, by full name. One that has no signature has an empty one."""
    heading = r'<h\d id="([\w.]+)" class="doc doc-heading">.*?</h\d>\s*(?:<div class="doc-signature.*?>(.*?)</div>)?'
    found = re.findall(heading, "".join(site.values()), re.S)
    return {name: html.unescape(re.sub(r"<.*?>", "", signature)).strip() for name, signature in found}


def test_every_link_and_picture_leads_somewhere(site):
    anchors = {page: {"", *re.findall(r' id="(.*?)"', text)} for page, text in site.items()}
    broken = []
    for page, text in site.items():
        for path, anchor in set(re.findall(r' (?:href|src)="(?!https?:)([^"#]*)#?(.*?)"', text)):
            target = (page.parent / path).resolve() if path else page
            if not target.is_file() or anchor not in anchors.get(target, {""}):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_every_method_is_shown(signatures):
    """It may be under a base class. An entry that lists its members has chosen to leave the others out."""
    classes = {name: resolve_name(name) for name in OPTIONS if inspect.isclass(resolve_name(name))}
    missing = []
    for name, cls in classes.items():
        owners = [owner for owner, base in classes.items() if base in cls.__mro__]
        for key in api.members(cls):
            is_wanted = not key.startswith("_") and api.call_of_member(cls, key)
            is_shown = any(f"{owner}.{key}" in signatures for owner in owners)
            if is_wanted and not is_shown and "members:" not in OPTIONS[name]:
                missing.append(f"{name}.{key}")
    assert missing == []


def argument_names(call):
    names = [argument.partition("=")[0] for argument in api.split(call.partition("(")[2].removesuffix(")"))]
    return [name for name in names if name not in ("self", "/")]


def test_every_signature_has_the_true_arguments(signatures):
    wrong = {}
    assert signatures["operant.make"].startswith("make(\n"), "a long signature has a line for each argument"
    for name, shown in signatures.items():
        owner, _, key = name.rpartition(".")
        thing = resolve_name(name) if name in OPTIONS else getattr(resolve_name(owner), key, None)
        is_protocol = getattr(thing, "_is_protocol", False)
        if not callable(thing) or is_protocol or "merge_init_into_class: false" in OPTIONS.get(name, ""):
            continue
        true = api.call_of_member(thing, "__init__") if inspect.isclass(thing) else api.call_of(thing)
        if argument_names(shown) != argument_names(true) or re.search(r"(?<![\w.])_(?!_call__)\w", shown):
            wrong[name] = shown, true
    assert wrong == {}
