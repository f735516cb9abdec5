site_name: Operant
theme: readthedocs
hooks: [scripts/mkdocs_hooks.py]
not_in_nav: /environments/
validation:
  omitted_files: warn
  anchors: warn

nav:
  - Overview: index.md
  - Using it: [install.md, rollouts.md, episode-ends.md, gymnasium.md, environments.md, engine.md, observations.md, wrappers.md, command-line.md]
  - Writing your own:
      [tutorial.md, kernels.md, multi-agent.md, random.md, mistakes.md, checking.md, comparing.md, notebooks.md, vectorizing.md, kit.md]
  - Standard tasks: [standard-tasks.md, minigrid.md]
  - Orbital games: [orbital.md, orbital-scenarios.md, orbital-policies.md, orbital-filters.md, orbital-planning.md, orbital-data.md, orbital-files.md]
  - Lattice worlds: [lattice.md, lattice-propagators.md, lattice-tasks.md, lattice-colony.md, lattice-replay.md]
  - Learning: [training.md, training-games.md, runs.md, seeds.md, policies.md, learners.md, stable-baselines3.md, pufferlib.md, emulation.md]
  - Planning: [planning.md]
  - Evaluation: [evaluation.md, evaluation-models.md, evaluation-results.md, evaluation-command.md, ray.md]
  - About: [performance.md, baselines.md, limits.md, migrating.md, architecture.md]
