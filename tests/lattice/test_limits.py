"""Arguments that are too tangled or too large get an exception. Each runs in a process that may crash."""

import pytest

from support import python

TANGLES = {
    "cyclic": "tangle = []; tangle += [tangle] * 50",
    "cyclic dict": "tangle = {}; tangle[0] = (tangle, tangle)",
    "deep": "tangle = functools.reduce(lambda inner, _: (inner,), range(200_000), 0)",
    "doubling": "tangle = functools.reduce(lambda inner, _: [inner, inner], range(60), 0)",
}


@pytest.mark.parametrize("name", TANGLES)
def test_a_tangled_argument_is_refused(name):
    python(f"""
        import copy, functools, signal, pytest, operant
        from operant.lattice import *
        signal.alarm(60)
        {TANGLES[name]}

        class Custom(Propagator):
            def __init__(self, data=None, in_settings=False):
                super().__init__(settings={{"data": tangle}} if in_settings else None)

        edited = Custom(data=[])
        edited.data.append(tangle)
        for call in [
            lambda: ScalarDiffusion("u", "u", sources=tangle),
            lambda: PythonPropagator("p", print, reads=tangle),
            lambda: Custom(tangle),
            lambda: Custom(in_settings=True),
            *(functools.partial(use, edited) for use in (hash, repr, copy.copy, Custom().__eq__, edited.__eq__)),
            lambda: Field("u", initial=tangle),
            lambda: Line1D(3).ranks(tangle),
            lambda: draw(Line1D(3), [tangle]),
            lambda: draw(Line1D(3), agents=tangle),
        ]:
            with pytest.raises((operant.ConfigError, operant.ArgumentError), match="must not contain itself"):
                call()
    """)


def test_a_replay_log_refuses_a_function_whose_digest_would_never_end():
    python("""
        import io, signal, pytest, operant
        from operant.lattice import *
        signal.alarm(60)
        tangle = []
        tangle += [tangle] * 50
        room = Lattice(Line1D(2), [Field("u")], [PythonPropagator("p", lambda *_, data=tangle: None)])
        with pytest.raises(operant.ConfigError, match="step_fn must not contain itself"):
            ReplayWriter(io.BytesIO(), operant.BatchedEngine.from_env(room, 1))
    """)
