"""Makes the tables and plots of docs/performance.md from the recorded results in results.md. It measures nothing."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from report import NOT_MEASURED, cells_of

RESULTS = Path(__file__).resolve().with_name("results.md")
PAGE = RESULTS.parent.parent / "docs/performance.md"
PREFIXES = {"k": 1e3, "M": 1e6, "G": 1e9}
BLUE, LIGHT_BLUE, GREY, ORANGE = "#3f51b5", "#8fa3f0", "#8a8f98", "#e08a1e"


class PageError(Exception):
    pass


def block(text: str, name: str, path: Path) -> re.Match[str]:
    """What stands between the comments ``name`` and ``end``."""
    if found := re.search(rf"(?s)(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", text):
        return found
    raise PageError(f"{path.name} must have a line <!-- {name} --> and then a line <!-- end -->")


def with_block(text: str, name: str, contents: str, path: Path) -> str:
    found = block(text, name, path)
    return f"{text[: found.start()]}\n{contents}\n\n{text[found.end() :]}"


class Row(NamedTuple):
    case: str
    ours: str
    peer: str
    result: str
    target: str


class Recorded:
    """Looks up rows in the text of results.md, and remembers the machine of each suite that it has read."""

    def __init__(self, text: str) -> None:
        self._text = text
        self.machines: dict[str, str] = {}

    def rows(self, suite: str, *parts: str) -> list[Row]:
        """Those whose case or peer holds all the parts. There is at least one, and all were measured."""
        table = block(self._text, suite, RESULTS)[0]
        every = [Row(*cells_of(line)) for line in table.splitlines() if line.startswith("| ")]
        found = [row for row in every if all(part in f"{row.case} | {row.peer}" for part in parts)]
        if not found or any(row.target.endswith(NOT_MEASURED) for row in found):
            raise PageError(
                f"{PAGE.name} needs a measured row with {list(parts)} in the table {suite!r} of {RESULTS.name}. "
                f"Install that row's peer, and run `python benchmarks/run.py {suite} --write`"
            )
        self.machines[suite] = re.search(r"Measured on ([^;]+);", table)[1]
        return found

    def row(self, suite: str, *parts: str) -> Row:
        first, *others = self.rows(suite, *parts)
        if others:
            raise PageError(f"{list(parts)} must match one row of the table {suite!r}, but matches {1 + len(others)}")
        return first


def value(cell: str) -> float:
    """The first number in a cell."""
    digits, prefix = re.search(r"(-?\d[\d,]*(?:\.\d+)?)(?: ([kMG])\b)?", cell).groups()
    return float(digits.replace(",", "")) * PREFIXES.get(prefix, 1)


def two_digits(number: float) -> str:
    rounded = f"{number:.1e}"
    decimals = max(0, 1 - int(rounded.partition("e")[2]))
    return f"{float(rounded):,.{decimals}f}".replace("-", "−")


def count(cell: str) -> str:
    number = float(f"{value(cell):.1e}")
    for word, size in ("billion", 1e9), ("million", 1e6):
        if number >= size:
            return f"{two_digits(number / size)} {word}"
    return two_digits(number)


def seconds(cell: str) -> str:
    return f"{two_digits(value(cell))} s"


def ratio(cell: str) -> str:
    return f"{two_digits(value(cell))}×"


def percent(cell: str) -> str:
    return "over 99%" if 99.5 <= value(cell) < 100 else f"{two_digits(value(cell))}%"


def beside(row: Row, library: str) -> list[str]:
    return [count(row.ours), f"{count(row.peer)} ({library})", ratio(row.result)]


@dataclass(frozen=True)
class Plot:
    name: str
    title: str
    draw: Callable[[Any, Any], None]  # given the axes and the data
    data: Any

    @property
    def path(self) -> Path:
        return PAGE.parent / f"images/{self.name}.png"

    @property
    def description(self) -> str:
        """It is stored in the picture, so that a test can tell a stale one without drawing it."""
        return json.dumps([self.title, self.data])

    def save(self) -> None:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(8, 4.6), dpi=110, layout="constrained")
        axes = figure.subplots()
        axes.spines[["top", "right"]].set_visible(False)
        self.draw(axes, self.data)
        figure.suptitle(self.title, fontweight="bold")
        figure.savefig(self.path, metadata={"Description": self.description})


def draw_times(axes: Any, races: Sequence[tuple[str, str, str, str]]) -> None:
    for k, (_, ours, library, theirs) in enumerate(races):
        stopped = "stopped at " if theirs.startswith("over") else ""
        bars = axes.barh([k - 0.18, k + 0.18], [value(ours), value(theirs)], 0.34, color=[BLUE, GREY])
        axes.bar_label(bars, [f"Operant\n{seconds(ours)}", f"{library}\n{stopped}{seconds(theirs)}"], padding=5)
    axes.set_yticks(range(len(races)), [task for task, *_ in races])
    axes.set(xscale="log", xlim=(0.01, 2000), xlabel="Seconds, on a log scale (less is better)")
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.invert_yaxis()


def draw_ratios(axes: Any, ratios: Sequence[tuple[str, str]]) -> None:
    names, cells = zip(*sorted(ratios, key=lambda each: value(each[1])), strict=True)
    bars = axes.barh(names, [value(cell) - 1 for cell in cells], 0.7, left=1, color=BLUE)
    axes.bar_label(bars, [ratio(cell) for cell in cells], padding=4)
    axes.set(xscale="log", xlim=(1, 60_000), xlabel="Operant's rate over the other library's, on a log scale")
    axes.xaxis.set_major_formatter("{x:,g}×")
    axes.margins(y=0.02)


def draw_curves(axes: Any, curves: dict[str, list[tuple[float, float]]]) -> None:
    for (name, points), colour in zip(curves.items(), (LIGHT_BLUE, BLUE, GREY, ORANGE), strict=True):
        axes.loglog(*zip(*points, strict=True), marker="o", markersize=4, color=colour, label=name)
    axes.set(xlabel="Worlds in the batch", ylabel="Steps a second")
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_formatter(lambda tick, _: count(f"{tick:f}").replace(".0", ""))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")


class Answer(NamedTuple):
    """A table, whose first row is its header, and perhaps a plot."""

    table: list[list[str]]
    plot: Plot | None = None


def training(recorded: Recorded) -> Answer:
    def mean_return(cell: str) -> str:
        return f"Mean return of {two_digits(value(cell))}"

    def games_lost(cell: str) -> str:
        return f"Loses {value(cell):g} games to a perfect player" if value(cell) else "Never loses to a perfect player"

    scores: dict[str, Callable[[str], str]] = {
        "Taxi-v4": mean_return,
        "MountainCar-v0": mean_return,
        "MPE-SimpleSpread-v4": mean_return,
        "MiniGrid-DoorKey-8x8-v0": mean_return,
        "MiniGrid-MemoryS7-v0": mean_return,
        "LadyBanditGuard-v1": lambda cell: f"Wins {percent(cell)}",
        "TicTacToe-v3": games_lost,
        "ConnectFour-v3": lambda cell: f"Wins {percent(cell.partition(';')[2])} against MCTS with 100 playouts",
    }
    table = [["Task", "Score", "Steps", "Whole command"]]
    for task, score in scores.items():
        row = recorded.row("hard_tasks", f"{task}`, ")
        steps, whole = row.case.partition(", ")[2], row.peer.partition(", ")[2]
        table.append([f"`{task}`", score(row.ours), count(steps), seconds(whole)])
    races = []
    for task, library, *where in (
        ("Pendulum to −165\none core", "RLtools, tuned", "learning", "beside tuned settings"),
        ("CartPole to 475\none core", "Stable-Baselines3", "training", "PPO to a mean return of 475"),
        ("DoorKey-8x8 to 0.95\ntwo cores", "Stable-Baselines3", "hard_tasks", "to a mean return of 0.95"),
    ):
        row = recorded.row(*where)
        races.append((task, row.ours, library, row.peer.partition(" (")[0]))
    return Answer(table, Plot("time-to-score", "Time for PPO to reach a mean return", draw_times, races))


def stepping(recorded: Recorded) -> Answer:
    table, ratios = [["Task", "Operant", "Other library", "Ratio"]], []
    for task, library, *where in (
        ("A single CartPole", "Gymnasium", "classic", "CartPole from `gym.make`"),
        ("CartPole", "Gymnasium's vector env", "scaling", "of 4,096, one core"),
        ("CartPole", "PufferLib", "rivals", "4,096 worlds, `puffer_env`, one core"),
        ("CartPole", "gymnax, with lax.scan", "rivals", "CartPole, 4,096 worlds, a rollout", "one core"),
        ("Pendulum", "EnvPool", "classic", "Pendulum, 4,096 worlds"),
        ("DoorKey-8x8", "minigrid 3.3", "standard", "DoorKey-8x8", "(minigrid)"),
        ("DoorKey-8x8", "EnvPool", "standard", "DoorKey-8x8-v0` |", "(EnvPool"),
        ("Simple spread", "mpe2", "standard", "(mpe2)"),
        ("Simple spread", "JaxMARL", "standard", "(JaxMARL)"),
        ("Connect Four", "PettingZoo", "standard", "(PettingZoo)"),
        ("Connect Four", "Pgx", "standard", "(Pgx)"),
        ("Orbital pursuit", "orbitalgym", "orbital", "Pursuit-evasion, `make_multi`"),
        ("Diffusion", "murk", "lattice", "`Square4`, 16×16 × 1,024 worlds, one thread"),
    ):
        row = recorded.row(*where)
        table.append([task, *beside(row, library)])
        ratios.append((f"{task} vs {library}", row.result))
    return Answer(table, Plot("speed-up", "How many times as fast Operant steps", draw_ratios, ratios))


def worlds(recorded: Recorded) -> Answer:
    one_core, default = recorded.rows("scaling", "one core"), recorded.rows("scaling", "default threads")
    table = [["Worlds", "One thread", "Default threads", "Gymnasium's vector env"]]
    for size in "1", "64", "1,024", "4,096", "65,536", "1,048,576":
        one, both = (recorded.row("scaling", f"of {size}, {threads}") for threads in ("one core", "default threads"))
        table.append([size, count(one.ours), count(both.ours), count(one.peer)])
    curves = {
        "Operant, default threads": [(value(row.case), value(row.ours)) for row in default],
        "Operant, one thread": [(value(row.case), value(row.ours)) for row in one_core],
        "Gymnasium's vector env, one thread": [(value(row.case), value(row.peer)) for row in one_core],
        "EnvPool, two threads": [(value(row.case), value(row.peer)) for row in default if row.peer],
    }
    return Answer(table, Plot("scaling", "CartPole's rate against the batch size", draw_curves, curves))


def own_kernel(recorded: Recorded) -> Answer:
    copy = recorded.row("kit", "A loaded copy")
    table = [["Kernel", "Speed"], ["Your own copy of `cartpole.pyx`", f"{ratio(copy.result)} as fast as the built-in"]]
    for name, case in ("A grid world, `examples/treasure.pyx`", "treasure"), ("A board game in plain loops", "board"):
        table.append([name, f"{count(recorded.row('contract', case).ours)} steps a second"])
    for case in "`Randomize` on CartPole", "`Normalize` on Pendulum", "`FrameStack(4)` on Pendulum":
        table.append([case, f"{percent(recorded.row('contract', case).result)} of its speed without the wrapper"])
    return Answer(table)


def planning(recorded: Recorded) -> Answer:
    orbital = recorded.row("orbital_planning", "Pursuit-evasion", "256 samples of 10 actions, one core")
    simulate, mppi, mcts = (recorded.row("planning", case) for case in ("`simulate`", "`MPPI`", "for one world"))
    return Answer(
        [
            ["Work", "Operant", "Compared with", "Ratio"],
            ["`simulate`, 4,096 Pendulums for 30 steps", *beside(simulate, "our own `step`")],
            ["`MPPI` on Pendulum, 1,024 samples of 30 steps", *beside(mppi, "pytorch_mppi")],
            ["Orbital `MPPIPolicy`, 256 samples of 10 steps", *beside(orbital, "orbitalgym")],
            ["`MCTS` on Connect Four, from the empty board", f"{count(mcts.ours)} playouts", "", ""],
        ]
    )


def evaluation(recorded: Recorded) -> Answer:
    native, emulated = (recorded.row("evaluation", case) for case in ("10,000 CartPole", "long episodes"))
    network = recorded.row("learning", "long episodes of a trained policy")
    return Answer(
        [
            ["Policy and environment", "`operant.run`", "Compared with", "Ratio"],
            ["A NumPy rule, 10,000 episodes of our CartPole", *beside(native, "a plain loop")],
            ["The same rule, 100 episodes of Gymnasium's", *beside(emulated, "a plain loop")],
            ["A `Policy` with two layers of 64, on our CartPole and one core", count(network.ours), "", ""],
        ]
    )


def python_env(recorded: Recorded) -> Answer:
    table = [["`operant.emulate`", "Operant", "Compared with", "Ratio"]]
    for name, library, case in (
        ("In one process", "`SyncVectorEnv`", "SameStep |"),
        ("With two workers", "`AsyncVectorEnv`, a process for each", "two workers |"),
        ("With two workers, and `send` and `recv` if faster", "PufferLib's Multiprocessing", "the faster way"),
    ):
        table.append([name, *beside(recorded.row("training", case), library)])
    return Answer(table)


def start(recorded: Recorded) -> Answer:
    table = [["Step", "Time"]]
    for name, *where in (
        ("Installing from source, on two cores", "start", "install"),
        ("Compiling the kernel from `operant new`", "kit", "A first `load`"),
        ("Loading it again, from the cache", "kit", "A cached `load`"),
        ("`import operant`", "start", "`import operant`"),
    ):
        table.append([name, seconds(recorded.row(*where).ours)])
    return Answer(table)


def hardware(recorded: Recorded) -> Answer:
    table = [["Change", "Work", "Speed"]]
    for work, *where in (
        ("Stepping 65,536 CartPoles", "classic", "65,536 worlds, two threads"),
        ("Diffusion on 1,024 grids", "lattice", "1,024 worlds, two threads"),
        ("Training on CartPole", "learning", "one epoch, two threads"),
    ):
        table.append(["Two threads in place of one", work, ratio(recorded.row(*where).result)])
    for vectors in "AVX-512", "AVX2":
        results = sorted((row.result for row in recorded.rows("portable", f"{vectors}: ")), key=value)
        extremes = " to ".join(dict.fromkeys(map(ratio, (results[0], results[-1]))))
        table.append([f"The wheel in place of a source build, with {vectors}", "Stepping and training", extremes])
    return Answer(table)


def slower(recorded: Recorded) -> Answer:
    table = [["Work", "Operant", "Compared with", "Ratio"]]
    for work, library, *where in (
        ("Extended Kalman filter updates for one world", "orbitalgym", "filters", "Kalman filter, one world"),
        ("A batched `OrbitalGymEnv.step`", "orbitalgym", "orbital", "Pursuit-evasion, `OrbitalGymEnv.step`, 4,096"),
        ("`operant.run` on short Python episodes", "a plain loop", "evaluation", "short episodes"),
        ("`emulate` with next-step autoreset", "`SyncVectorEnv`", "training", "NextStep"),
    ):
        table.append([work, *beside(recorded.row(*where), library)])
    first = recorded.row("start", "A process that makes")
    speed = f"{two_digits(1 / value(first.result))}×"
    table.append(
        ["Starting Python and making one CartPole", seconds(first.ours), f"{seconds(first.peer)} (Gymnasium)", speed]
    )
    return Answer(table)


QUESTIONS = training, stepping, worlds, own_kernel, planning, evaluation, python_env, start, hardware, slower


def markdown(answer: Answer, machines: dict[str, str]) -> str:
    header, *rows = (f"| {' | '.join(cells)} |" for cells in answer.table)
    parts = ["\n".join([header, "|---" * len(answer.table[0]) + "|", *rows])]
    if answer.plot:
        parts.append(f"![{answer.plot.title}]({answer.plot.path.relative_to(PAGE.parent).as_posix()})")
    where = " and on ".join(dict.fromkeys(machines.values()))
    return "\n\n".join([*parts, f"Measured by `python benchmarks/run.py {' '.join(machines)}` on {where}."])


def filled_in(page: str, results: str) -> tuple[str, list[Plot]]:
    """The page with each question's block made from the results, and the plots that it shows."""
    plots = []
    for question in QUESTIONS:
        recorded = Recorded(results)
        answer = question(recorded)
        page = with_block(page, question.__name__, markdown(answer, recorded.machines), PAGE)
        if answer.plot:
            plots.append(answer.plot)
    return page, plots


def record(suite: str, table: str) -> None:
    """Replace a suite's table in results.md."""
    RESULTS.write_text(with_block(RESULTS.read_text(encoding="utf-8"), suite, table, RESULTS), encoding="utf-8")


def main() -> None:
    try:
        page, plots = filled_in(PAGE.read_text(encoding="utf-8"), RESULTS.read_text(encoding="utf-8"))
        for plot in plots:
            plot.save()
    except (PageError, ModuleNotFoundError) as error:
        sys.exit(f"{PAGE.name} was not updated: {error}")
    PAGE.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main()
