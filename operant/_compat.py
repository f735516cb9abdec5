"""The alias table, through which stored pickles find classes and functions wherever they now live.

A pickle names a public class by its package and a private one by this module, so Python files may move freely.
A compiled class cannot change its module, which must therefore join OLD_MODULES if it moves.
The first release's pickles name the private modules of that release.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

from operant._utils.modules import import_with_parents

# The name in a pickle -> where it is defined now. Rows are never removed.
PRIVATE = {
    "Letters": "gymnasium.spaces:Box",
    "UnpicklableInfoError": "operant.adapters._emulation.failures:UnpicklableInfoError",
    "VectorBase": "operant.vector._base:VectorBase",
    "new_environment": "operant.vector._exposed:new_environment",
    "rebuild_mask": "operant.engine._mask:rebuild_mask",
    "Entry": "operant.engine._catalog:Entry",
    "LazyEntry": "operant._ids:LazyEntry",
    "Original": "operant._ids:Original",
    "CarriedId": "operant._ids:CarriedId",
    "Window": "operant.adapters._window:Window",
    "OperantPufferEnv": "operant.adapters._pufferlib:OperantPufferEnv",
    "OperantVecEnv": "operant.adapters._sb3:OperantVecEnv",
    "Actions": "operant.minigrid._names:Actions",
    "Item": "operant.minigrid._names:Item",
    "Grid": "operant.minigrid._names:Grid",
    "WorldBits": "operant.vector._seeding:WorldBits",
    "new_bits": "operant.vector._seeding:new_bits",
    "rebuild_set_field": "operant.engine._commands.set_field:rebuild_set_field",
    "Seat": "operant.evaluation._inference.context:AgentSlot",
    "AgentSlot": "operant.evaluation._inference.context:AgentSlot",
    "Edition": "operant.evaluation._workflow:WorkflowRules",
    "WorkflowRules": "operant.evaluation._workflow:WorkflowRules",
    "_predict_seeds": "operant.evaluation._workflow:_predict_seeds",
    "Feedback": "operant.evaluation._inference.feedback:Feedback",
    "_Loading": "operant.evaluation._model:_Loading",
    "Episodes": "operant.evaluation._result.episodes:Episodes",
    "Part": "operant.evaluation._inference.slices:SpaceSlice",
    "SpaceSlice": "operant.evaluation._inference.slices:SpaceSlice",
    "Roles": "operant.evaluation._inference.slices:NamedSlices",
    "NamedSlices": "operant.evaluation._inference.slices:NamedSlices",
    "AgentsError": "operant.evaluation._rollout.sources:AgentsError",
    "InfoColumn": "operant.evaluation._result.infos:InfoColumn",
    "Timing": "operant.evaluation._result.telemetry:Timing",
    # Events of a run pickled their worlds, for the sake of `read`.
    "NativeWorlds": "operant.evaluation._inference.slices:RoleReader",
    "RoleReader": "operant.evaluation._inference.slices:RoleReader",
    "OutOfRangeError": "operant.evaluation._options:OutOfRangeError",
    "Finding": "operant.kit._checking.report:Finding",
    "KernelRefusedError": "operant.kit._checking.report:KernelRefusedError",
    "restore_class": "operant.kit._compiling.loader:restore_class",
    "Loop": "operant.kit._compiling.remarks:Loop",
    "Sources": "operant.kit._compiling.sources:Sources",
    "TorchPolicy": "operant.learning._export.torch_module:TorchPolicy",
    "StateError": "operant.learning._playing.critic:StateError",
    "Mixture": "operant.lattice._descriptions.lattice:LatticeBatch",
    "Variants": "operant.lattice._descriptions.task:TaskBatch",
    "TaskBatch": "operant.lattice._descriptions.task:TaskBatch",
    "LatticeBatch": "operant.lattice._descriptions.lattice:LatticeBatch",
    "WarmField": "operant.lattice._descriptions.task:WarmField",
    "Use": "operant.lattice._propagators.declarations:Use",
    "Rule": "operant.orbital._scenario.checks:Rule",
    "Match": "operant.orbital._api.config:ScenarioDescription",
    "ScenarioDescription": "operant.orbital._api.config:ScenarioDescription",
    "StateLayout": "operant.orbital._scenario.frames:StateLayout",
    "Game": "operant.orbital._scenario.games:Game",
    "LQRFeedbackFromGain": "operant.orbital._files.regulator:LQRFeedbackFromGain",
    "GameReward": "operant.orbital._api.terminations:GameReward",
    "GuardedState": "operant.orbital._kernels.opponent:GuardedState",
    "Command": "operant.orbital._scenario.records:Command",
    "FleetParams": "operant.orbital._api.dynamics:FleetParams",
    "FleetState": "operant.orbital._scenario.fleet:FleetState",
    "InPlaneCommand": "operant.orbital._scenario.records:InPlaneCommand",
    "PlanarCommand": "operant.orbital._scenario.records:PlanarCommand",
    "RangeScore": "operant.orbital._scenario.channels:RangeScore",
    "SideTrajectory": "operant.orbital._scenario.records:SideTrajectory",
    "LearnableGame": "operant.orbital._registry:LearnableGame",
    "NamedGame": "operant.orbital._registry:NamedGame",
    "GameTermination": "operant.orbital._api.terminations:GameTermination",
}

# Private modules that earlier pickles name, by package. Each name in one is public in that package, or in PRIVATE.
OLD_MODULES = {
    "adapters": "_emulation.crew _emulation.env _emulation.packing _factories _gymnasium _pettingzoo _rows",
    "engine": "_batched _catalog _columns _marks _mask",
    "evaluation": "_context _editions _hooks _model _options _random _results _roles _run _sources _telemetry _worlds",
    "kit": "_check _compile _extension _load _remarks _sources",
    "lattice": "_lattice _logfile _pointwise _python _spatial _task _wiring",
    "learning": "_critic",
    "orbital": "_adapters _belief _builders _checks _config _descriptions _env _frames _games _metrics _observations "
    "_opponent _records _registry _sampling _scene _terminations _tree",
    "vector": "_env _multi _registry",
}


def __getattr__(name: str) -> object:
    if name not in PRIVATE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, _, attribute = PRIVATE[name].partition(":")
    return getattr(import_with_parents(module), attribute)


class _OldModules:
    """Supplies an old module if no file has its name. Its bases would be those of ``importlib.abc``, a slow import."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        root, _, rest = name.partition(".")
        package, _, module = rest.partition(".")
        if root == "operant" and module in OLD_MODULES.get(package, "").split():
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        package = import_with_parents(".".join(module.__name__.split(".")[:2]))

        def find(name: str) -> object:
            return getattr(package, name) if name in package.__all__ else __getattr__(name)

        vars(module)["__getattr__"] = find


sys.meta_path.append(_OldModules())
