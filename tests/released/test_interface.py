"""Source that was written for a release still imports, calls and compiles."""

import pytest

import api

# A subclass cannot declare a cdef member under one of its base's names, so these lists never grow.
CDEF_MEMBERS = {
    ("operant.engine.kernel", "Kernel"): "num_worlds reward rewards terminated reset step observe derive tick stream "
    "uniform normal integer parameter_row workspace fail _layout _streams _clock _born _failures _failed _causes "
    "_parameter_sharing _workspaces _workspace_bytes _tile_size _tiles _threads",
    ("operant.lattice.propagator", "Propagator"): "reads reads_previous writes random can_fail calls_python prepare "
    "apply _arguments _settings",
}


@pytest.mark.slow
@pytest.mark.parametrize("listing", api.RELEASES, ids=lambda path: path.stem)
def test_a_releases_api_is_still_honoured(listing):
    assert list(api.broken_promises(listing.read_text().splitlines())) == []


@pytest.mark.parametrize(("module", "name"), CDEF_MEMBERS)
def test_a_base_class_gains_no_cdef_member(module, name):
    declared = set(api.declarations(module, name))
    assert set(api.CONTRACT[module][name].split()) <= declared <= set(CDEF_MEMBERS[module, name].split())
    assert f"class {name}:" in api.file_of(module, ".pxd").read_text(), "a base of its own would bring more members"


@pytest.mark.parametrize(
    ("new", "fits"),
    [
        ("(a, b=1, *, c=(2, 3), **more)", True),
        ("(a=0, b=1, d=4, c=(2, 3), *, e=5, **others)", True),
        ("(a, b=2, *, c=(2, 3), **more)", False),
        ("(a, b, *, c=(2, 3), **more)", False),
        ("(a, *, b=1, c=(2, 3), **more)", False),
        ("(a, d=4, b=1, *, c=(2, 3), **more)", False),
        ("(z, b=1, *, c=(2, 3), **more)", False),
        ("(a, b=1, *, c=(2, 3), e, **more)", False),
        ("(a, b=1, *, c=(2, 3))", False),
        ("", False),
    ],
)
def test_a_signature_may_only_gain_optional_arguments(new, fits):
    assert api.still_takes("(a, b=1, *, c=(2, 3), **more)", new) == fits


@pytest.mark.parametrize(
    "lines",
    [
        ["operant.vanished"],
        ["operant.list_envs(pattern)"],
        ["operant.vector.make = operant.make_multi"],
        ["operant.ResetMask", "    vanished"],
        ["operant.ResetMask", "    __init__(size)"],
        ["cimport operant.engine.maths32.sin: double sin(double x) noexcept"],
    ],
)
def test_a_broken_promise_is_noticed(lines):
    assert len(list(api.broken_promises(lines))) == 1
