"""Write the manual's page and picture for each task, from its docstring. A test keeps the pages current."""

from __future__ import annotations

import inspect
import re
from dataclasses import dataclass
from pathlib import Path

import operant
from operant.cli._options import make_any
from operant.engine.internal import family_of, layout_of, look_up

DOCS = Path(__file__).resolve().parent.parent / "docs"
NOTICE = "<!-- Written by scripts/environment_pages.py. Edit the environment's docstring. -->"

# Each family's heading, and what the index says of it.
FAMILIES = {
    "classic": ("Classic control", "Gymnasium's tasks."),
    "toy_text": ("Toy text", "Gymnasium's tabular tasks, with [their transition tables](standard-tasks.md#toy-text)."),
    "minigrid": ("MiniGrid", "All share [one set of rules and one view](minigrid.md)."),
    "mpe": ("Particle worlds", "The [multi-agent particle environments](standard-tasks.md#particle-worlds), or MPE."),
    "board": ("Board games", "PettingZoo's [games of turns](standard-tasks.md#board-games)."),
    "orbital": ("Orbital games", "[Two sides of spacecraft](orbital.md)."),
    "lattice": ("Lattice worlds", "[Agents among fields](lattice-tasks.md)."),
}
# What each of a family's pages ends with.
SHARED = {
    "minigrid": "Actions, observations, rewards and more arguments are [those of all MiniGrid tasks](../minigrid.md).",
    "mpe": "[Some of mpe2's arguments](../standard-tasks.md#particle-worlds) are left out.",
}


@dataclass(frozen=True)
class Task:
    """The ids that stand for one class or description, which share a page."""

    ids: list[str]

    @property
    def family(self) -> str:
        return family_of(self.ids[0])

    @property
    def name(self) -> str:
        if self.family == "minigrid":
            return f"MiniGrid-{look_up(self.ids[0]).source.__name__}"
        return min(self.ids, key=len)

    @property
    def example(self) -> str:
        return self.ids[len(self.ids) // 2] if self.family == "minigrid" else self.name

    def described(self) -> tuple[str, str]:
        """The docstring's first paragraph, and the rest with each `Topic: text` as an item of a list."""
        summary, _, rest = (inspect.getdoc(look_up(self.ids[0]).source) or "").replace("``", "`").partition("\n\n")
        return summary.replace("\n", " "), re.sub(r"(?m)^([A-Z][a-z]+): ", r"- **\1:** ", rest)


def tasks() -> list[Task]:
    def in_number_order(name: str) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(3), name)

    by_source: dict[int, list[str]] = {}
    for name in sorted(operant.list_envs(), key=in_number_order):
        if family_of(name) in FAMILIES:
            by_source.setdefault(id(look_up(name).source), []).append(name.removeprefix("operant/"))
    return [Task(ids) for ids in by_source.values()]


def table_of_ids(task: Task) -> str:
    rows = ["| Id | Arguments | Time limit |", "|---|---|---|"]
    for name in task.ids:
        arguments = ", ".join(f"`{key}={value!r}`" for key, value in look_up(name).params.items())
        rows.append(f"| `{name}` | {arguments} | {make_any(name).engine.max_episode_steps or 'none'} |")
    return "\n".join(rows)


def page(task: Task) -> str:
    summary, details = task.described()
    envs = make_any(task.example)
    maker = "make_multi" if isinstance(envs, operant.MultiAgentVectorEnv) else "make"
    code = f'import operant\n\nenvs = operant.{maker}("{task.example}", num_envs=1024)\n'
    if layout_of(envs.engine.kernel).turns is not None:
        code += f'env = operant.aec_env("{task.example}")\n'
    parts = [f"{NOTICE}\n# {task.name}", summary, f"![{task.example}](../images/{task.name}.png)", details]
    if task.family in SHARED:
        parts.append(SHARED[task.family])
    if len(task.ids) > 1:
        parts.append(table_of_ids(task))
    return "\n\n".join([*parts, f"```python\n{code}```\n"])


def index() -> str:
    parts = [
        f"{NOTICE}\n# Environments",
        "In `gym.make`, put `operant/` before an id. `operant list` prints every id with its spaces.",
    ]
    for family, (heading, introduction) in FAMILIES.items():
        rows = ["| Task | Ids | Goal |", "|---|---|---|"]
        for task in (task for task in tasks() if task.family == family):
            rows.append(f"| [{task.name}](environments/{task.name}.md) | {len(task.ids)} | {task.described()[0]} |")
        parts += [f"## {heading}", introduction, "\n".join(rows)]
    return "\n\n".join(parts) + "\n"


def pages() -> dict[Path, str]:
    return {DOCS / "environments.md": index()} | {DOCS / f"environments/{task.name}.md": page(task) for task in tasks()}


def save_picture(task: Task) -> None:
    from PIL import Image

    envs = make_any(task.example, seed=3, render_mode="rgb_array")
    envs.action_space.seed(0)
    _, info = envs.reset()
    for _ in range(5 if "TicTacToe" in task.name else 12):
        actions = envs.action_space.sample()
        if "to_play" in info:  # or an illegal move would soon clear the board
            actions = [envs.action_space.np_random.choice(info["action_mask"][0, info["to_play"][0]].nonzero()[0])]
        info = envs.step(actions)[4]
    Image.fromarray(envs.render_world(0)).quantize(128).save(DOCS / f"images/{task.name}.png", optimize=True)


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
    for each in tasks():
        save_picture(each)
