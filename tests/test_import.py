"""``import operant`` registers the ids, and leaves all else until first use."""

import ast
import importlib
import pkgutil

import pytest

import operant
from operant._guard import TOOLCHAIN
from operant.cli import main
from operant.engine.internal import default_threads

from support import ROOT, python

COMMANDS = [found.name for found in pkgutil.iter_modules(operant.cli.__path__) if not found.name.startswith("_")]
needs_gnu_openmp = pytest.mark.skipif(
    not TOOLCHAIN["openmp_flags"] or "gcc" not in TOOLCHAIN["compiler"], reason="needs GNU OpenMP"
)


def loaded_by(code):
    """Operant's public packages, and the libraries, that this code loads and Gymnasium does not."""
    program = f"import sys, gymnasium\nbefore = set(sys.modules)\n{code}\nprint(*set(sys.modules) - before)"
    names = python(f"{program}\nprint(*sys.stdlib_module_names)").stdout.splitlines()
    modules, standard = (line.split() for line in names[-2:])
    tops = {".".join(name.split(".")[: 2 if name.startswith("operant.") else 1]) for name in modules}
    return {name for name in tops - {"operant", *standard} if not name.startswith(("operant._", "_", "cython"))}


@pytest.mark.parametrize(
    ("code", "packages"),
    [
        ("import operant; gymnasium.spec('operant/CartPole-v1'), dir(operant)", ""),
        ("import operant; operant.make('CartPole-v1').reset()", "classic engine vector"),
        ("import contextlib, operant.cli\nwith contextlib.suppress(SystemExit): operant.cli.main(['--help'])", "cli"),
    ],
    ids=["import", "make", "help"],
)
def test_only_what_is_used_is_loaded(code, packages):
    assert loaded_by(code) == {f"operant.{name}" for name in packages.split()}


@pytest.mark.slow
def test_every_name_is_there_on_first_use():
    packages = {path.parent.name for path in (ROOT / "operant").glob("[a-z]*/__init__.py")} - {"cli"}
    code = """
        import sys, operant
        assert {*operant.__all__, *sys.argv[1:], "load_ipython_extension"} <= set(dir(operant))
        assert operant.evaluation.spec.__name__ == "operant.evaluation.spec" and operant.classic.cartpole.CartPole
        from operant import *
        assert all(getattr(operant, name) is sys.modules[f"operant.{name}"] for name in sys.argv[1:])
    """
    python(code, *packages)
    with pytest.raises(AttributeError, match="module 'operant' has no attribute 'maek'"):
        operant.maek  # noqa: B018


def test_type_checkers_see_the_same_names():
    tree = ast.parse((ROOT / "operant/__init__.py").read_text())
    imports = next(node for node in tree.body if isinstance(node, ast.If)).body
    seen = {alias.name: node.module for node in imports for alias in node.names}
    assert seen.keys() == {name for name in dir(operant) if not name.startswith("_")} - {"cli"}
    for name, module in seen.items():
        assert getattr(operant, name) is getattr(importlib.import_module(module), name)


def test_gymnasium_is_told_what_each_classic_file_registers():
    code = """
        import dataclasses, gymnasium, operant.vector
        from operant._families import CLASSIC
        from operant.engine.internal import ENTRIES, look_up

        calls, register = [], operant.vector.register
        operant.vector.register = lambda *args, **kwargs: (calls.append((args, kwargs)), register(*args, **kwargs))
        import operant.classic

        assert len(calls) >= len(CLASSIC)
        for (name, kernel), kwargs in calls:
            told, entry = gymnasium.registry.pop(f"operant/{name}"), ENTRIES[f"operant/{name}"]
            register(name, kernel, **kwargs)
            assert told == gymnasium.spec(told.id), told
            assert entry == look_up(told.kwargs["env"]) == ENTRIES[told.id], entry
    """
    assert python(code).stderr == ""


@pytest.mark.slow
def test_a_classic_id_that_was_replaced_stays_so_when_its_file_loads():
    code = """
        import gymnasium, operant
        operant.register("Pendulum-v1", "operant.toy_text:Taxi", max_episode_steps=7)
        gymnasium.spec("operant/CartPole-v1").max_episode_steps = 9
        print(gymnasium.make("operant/CartPole-v1").spec.max_episode_steps)
        print(type(operant.make("Pendulum-v1").engine.kernel).__name__)
        print(gymnasium.make("operant/Pendulum-v1").spec.max_episode_steps)
    """
    assert python(code).stdout.split() == ["9", "Taxi", "7"]


@pytest.mark.slow
def test_threads_may_all_be_the_first_to_use_it():
    code = """
        import sys, threading, gymnasium, operant
        from concurrent.futures import ThreadPoolExecutor

        ids = "CartPole-v1", "Pendulum-v1", "Taxi-v4", "HeatSeeker-v0", "PursuitEvasion-v0", "MiniGrid-Unlock-v0"
        uses = [lambda name=name: getattr(operant, name) for name in dir(operant) if name.islower()]
        uses += [lambda name=name: operant.make(name).reset() for name in ids]
        uses += [lambda name=name: gymnasium.make(f"operant/{name}").reset() for name in ids]
        barrier = threading.Barrier(len(uses))
        sys.setswitchinterval(1e-5)
        with ThreadPoolExecutor(len(uses)) as pool:
            list(pool.map(lambda use: (barrier.wait(), use()), uses))
    """
    python(code)


@pytest.mark.slow
def test_a_child_has_the_package_that_another_thread_was_loading_at_the_fork():
    code = """
        import os, signal, sys, threading, time, operant, logging

        class Slow:
            def find_spec(self, name, path, target=None):
                if name.startswith("operant.learning.") and not begun.is_set():
                    begun.set()
                    time.sleep(0.3)
                    logging.getLogger("library")

        begun = threading.Event()
        sys.meta_path.insert(0, Slow())
        threading.Thread(target=lambda: operant.train).start()
        begun.wait()
        if os.fork() == 0:
            signal.alarm(30)
            print(operant.train.__name__, flush=True)
            os._exit(0)
        os.wait()
    """
    assert python(code, timeout=60).stdout == "train\n"


@pytest.mark.slow
@needs_gnu_openmp
@pytest.mark.parametrize(
    ("start", "threads"),
    [
        ("import operant; fork()", 2),
        ("fork(); import operant", 2),
        ("import operant; openmp(); fork()", 2),
        ("import operant; lead_team(); fork()", 1),
        ("import operant; fork(); lead_team(); fork()", 1),
    ],
)
def test_a_fork_before_the_first_use_leaves_threads_unless_there_was_a_team(start, threads):
    code = f"""
        import ctypes, os, signal, threading

        def fork():
            if child := os.fork():
                os._exit(os.waitpid(child, 0)[1] != 0)
            signal.alarm(60)

        def openmp():
            return ctypes.CDLL("libgomp.so.1")

        def lead_team():
            openmp().GOMP_parallel(openmp().omp_get_thread_num, None, 2, 0)

        {start}
        threading.Thread(target=lambda: print(operant.make("CartPole-v1", 2048, threads=2).engine.threads)).start()
    """
    assert int(python(code).stdout) == threads


@pytest.mark.slow
@needs_gnu_openmp
def test_the_import_frees_a_thread_that_openmp_has_bound():
    code = """
        import ctypes, os
        cpus = os.sched_getaffinity(0)
        ctypes.CDLL("libgomp.so.1")
        import operant
        assert os.sched_getaffinity(0) == cpus
        from operant.engine.internal import default_threads
        print(default_threads())
    """
    assert int(python(code, OMP_PROC_BIND="true").stdout) == default_threads()


def test_the_help_has_each_commands_docstring(capsys):
    with pytest.raises(SystemExit):
        main(["--help"])
    shown = "".join(capsys.readouterr().out.split())
    for name in COMMANDS:
        assert name + "".join(importlib.import_module(f"operant.cli.{name}").__doc__.split()) in shown
