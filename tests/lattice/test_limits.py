"""Arguments that are too tangled or too large get an exception. Those that may crash run in a process."""

import sys

import pytest

from operant.lattice import Field

from support import python

pytestmark = pytest.mark.slow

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
            lambda: draw(Line1D(3), agents=tangle),
        ]:
            with pytest.raises((operant.ConfigError, operant.ArgumentError), match="must not contain itself"):
                call()

        why = "must be (a number|one array of numbers)" if isinstance(tangle, dict) else "must not contain itself"
        for call in [
            lambda: Field("u", initial=tangle),
            lambda: Line1D(3).ranks(tangle),
            lambda: draw(Line1D(3), [tangle]),
        ]:
            with pytest.raises((operant.ConfigError, operant.ArgumentError), match=why):
                call()
    """)


def test_initial_values_may_repeat_one_row():
    assert Field("u", initial=[[1.0] * 3000] * 3000).initial.shape == (3000, 3000)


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


@pytest.mark.skipif(sys.platform != "linux", reason="it limits the address space as Linux does")
def test_what_does_not_fit_in_memory_is_too_large():
    python("""
        import io, resource, numpy as np, pytest, operant
        from operant.lattice import *

        def room(space):
            return Lattice(space, [Field("u")], [ScalarDiffusion("u", "u", 0.1)])

        huge, zeros = Square4(8192, 8192), np.broadcast_to(np.float32(0), 2**26)
        large = room(Square4(2048, 2048))
        engine, log = operant.BatchedEngine.from_env(large, 1), io.BytesIO()
        ReplayWriter(log, engine)
        warm = LatticeTask(large, [Agent(moves=[(0, 0)])], warmup=1)
        in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + 24 * 2**20, resource.RLIM_INFINITY))
        for call in [
            lambda: huge.cells,
            lambda: huge.moved((0, 1)),
            lambda: huge.distance(np.broadcast_to(0, (2**26, 2)), (0, 0)),
            lambda: Fcc12(400, 400, 400).rank((0, 0, 0)),
            lambda: Field("u", initial=zeros),
            lambda: Propagator(reads=zeros),
            lambda: AgentDisk(1).compile(huge),
            lambda: Disk((0, 0), 1).compile(huge),
            lambda: large.build_kernel(1),
            lambda: LatticeTask(room(huge), [Agent()]),
            lambda: operant.make(warm),
            lambda: draw(huge),
            lambda: verify_replay(io.BytesIO(log.getvalue())),
        ]:
            with pytest.raises(operant.TooLargeError):
                call()
    """)
