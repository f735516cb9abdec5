"""Write the manual's page and picture for each task, from its docstring. A test keeps the pages current."""

from __future__ import annotations

import argparse
import inspect
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import operant
from operant.cli._options import make_any
from operant.engine.internal import family_of, layout_of, look_up

sys.path.append(str(Path(__file__).with_name("manual")))
from links import DOCS, documented_names, reference_entries, with_page_links, with_topics_listed

# It follows the title, or MkDocs would name the page after its file.
NOTICE = "<!-- Written by scripts/environment_pages.py. Edit the environment's docstring. -->"

INTRODUCTION = """\
Operant has {ids} ids in seven families. Each task's page gives its actions, observations, reward and parameters, and
[Baselines](baselines.md) shows the score that the built-in trainer reaches. `operant list` prints every id with its
spaces.

```python
import gymnasium as gym

import operant

envs = operant.make("Taxi-v4", num_envs=1024)  # a batch
env = gym.make("operant/Taxi-v4")  # one environment, which needs the prefix
```

The first five families are ports, with the rules and quirks of their originals. From the same state and action, a step
gives what the original gives: exactly for integers, and within float32 rounding for the rest. Random draws have the
same distribution, but the same seed gives different ones. You need not install the original libraries, and
[the page on moving to Operant](../migrating.md) lists the equivalent calls.

Every task renders as `"rgb_array"`, and a single environment also as `"human"`. `operant show` saves an episode as a
GIF. The frames are Operant's own drawings, so a policy that was trained on the original's pixels does not carry over.

The originals' [attributes](../reference/adapters.md#attributes), such as `env.unwrapped.s`, can be read and set."""

WHOSE_ID = """\
## Whose id it is

`make`, `make_multi`, `parallel_env` and `aec_env` know only Operant's ids. `run`, `train` and the commands also take
Gymnasium's. Where both libraries have the same id, it means Operant's task, with these exceptions:

| Id | Means |
|---|---|
| One of the six toy-text ids, in `run` and `operant run` | Gymnasium's task, so that a seed gives the episode that it gives there. The run warns that `operant/FrozenLake-v1` is faster. If the model is a `Policy` or a planner, it is Operant's task. |
| A toy-text, MiniGrid, MPE or board-game id that you have registered yourself, with Gymnasium or with Operant | Your environment |
| An id of those four families after the name of a module other than `operant`, as in `"gymnasium:Taxi-v4"` | The entry in Gymnasium's registry |

An id that starts with `operant/` or `operant:` always comes from Operant's registry. Use such an id to compare a
`Policy` with another kind of model on the same episodes. A classic-control id means Operant's task even after
`gymnasium:`. For Gymnasium's own, pass `gymnasium.spec("CartPole-v1")`."""  # noqa: E501

# Each family's heading, and what the index says of it.
FAMILIES = {
    "classic": ("Classic control", "[Gymnasium's five control tasks](classic/index.md)."),
    "toy_text": ("Toy text", "[Gymnasium's tabular tasks](toy_text/index.md), with their transition tables."),
    "minigrid": ("MiniGrid", "[Grid worlds with a partial view](minigrid/index.md), which share one set of rules."),
    "mpe": ("Particle worlds", "[The multi-agent particle environments](mpe/index.md), or MPE."),
    "board": ("Board games", "[PettingZoo's games for two players](board/index.md) who take turns."),
    "orbital": ("Orbital games", "[Games between two sides of spacecraft](orbital/index.md)."),
    "lattice": ("Lattice worlds", "[Agents that move among fields](lattice/index.md), such as heat or scent."),
}
# What each of a family's pages ends with.
SHARED = {
    "minigrid": "The actions, observations, reward and further arguments are [those of all MiniGrid tasks](index.md).",
    "mpe": "[All particle worlds](index.md) share their physics and some arguments.",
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

    @property
    def page(self) -> str:
        """Its path from the folder of the environments."""
        return f"{self.family}/{self.name}.md"

    def described(self) -> tuple[str, str]:
        """The docstring's first paragraph, and the rest with each `Topic: text` as an item of a list."""
        summary, _, rest = (inspect.getdoc(look_up(self.ids[0]).source) or "").partition("\n\n")
        details = with_name_links(with_page_links(with_topics_listed(rest), f"environments/{self.family}"))
        return summary.replace("\n", " ").replace("``", "`"), details.replace("``", "`")


def with_name_links(text: str) -> str:
    """Link each public name in double backticks to its entry in the reference, from a task's page."""
    names, entries = documented_names(), reference_entries()

    def link(code: re.Match[str]) -> str:
        name = names.get(code[1])
        return f"[`{code[1]}`](../../{entries[name]}#{name})" if name else code[0]

    return re.sub(r"``([\w.]+)``", link, text)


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
    parts = [f"# {task.name}", NOTICE, summary, f"![{task.example}](../../images/{task.name}.png)", details]
    if task.family in SHARED:
        parts.append(SHARED[task.family])
    if len(task.ids) > 1:
        parts.append(table_of_ids(task))
    return "\n\n".join([*parts, f"```python\n{code}```\n"])


def index() -> str:
    parts = ["# Environments", NOTICE, INTRODUCTION.format(ids=sum(len(task.ids) for task in tasks()))]
    for family, (heading, introduction) in FAMILIES.items():
        rows = ["| Picture | Task |", "|---|---|"]
        for task in (task for task in tasks() if task.family == family):
            picture = f'[<img src="../images/{task.name}.png" alt="{task.name}" width="140">]({task.page})'
            count = f" ({len(task.ids)} ids)" if len(task.ids) > 1 else ""
            rows.append(f"| {picture} | [{task.name}]({task.page}){count}<br>{task.described()[0]} |")
        parts += [f"## {heading}", introduction, "\n".join(rows)]
    return "\n\n".join([*parts, WHOSE_ID]) + "\n"


def pages() -> dict[Path, str]:
    folder = DOCS / "environments"
    return {folder / "index.md": index()} | {folder / task.page: page(task) for task in tasks()}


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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-pictures", action="store_true", help="write only the pages")
    arguments = parser.parse_args()
    for path, text in pages().items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
    if not arguments.no_pictures:
        for each in tasks():
            save_picture(each)
