site_name: Operant
site_description: Reinforcement-learning environments, training and planning at full speed on a CPU
use_directory_urls: false

theme:
  name: material
  font: false
  icon:
    logo: material/chart-timeline-variant
  features:
    - content.code.copy
    - navigation.footer
    - navigation.indexes
    - navigation.tabs
    - navigation.top
    - search.highlight
    - search.suggest
    - toc.follow
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: indigo
      toggle: {icon: material/weather-night, name: Switch to dark mode}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: indigo
      toggle: {icon: material/weather-sunny, name: Switch to light mode}
extra:
  homepage: index.html
extra_css: [style.css]

markdown_extensions:
  - attr_list
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 4}

hooks:
  - scripts/manual/commands.py
  - scripts/manual/pages.py
  - scripts/manual/pxd.py
watch: [operant, README.md]

plugins:
  - search:
      separator: '[\s\-.,:()]+'
  - literate-nav
  - mkdocstrings:
      handlers:
        python:
          options:
            allow_inspection: false
            extensions: [scripts/manual/docstrings.py]
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}
            heading_level: 3
            show_root_heading: true
            show_root_full_path: true
            show_symbol_type_toc: true
            show_source: false
            show_bases: false
            merge_init_into_class: true
            separate_signature: true
            line_length: 90
            members_order: source
            filters: ["!^_", "^__call__$"]

validation:
  omitted_files: warn
  anchors: warn

nav:
  - Home:
      - index.md
      - install.md
      - performance.md
      - migrating.md
      - glossary.md
      - changelog.md
  - Guides:
      - guides/quick-start.md
      - guides/training.md
      - guides/writing-an-environment.md
      - guides/cython.md
      - guides/debugging.md
      - guides/making-it-fast.md
      - guides/episode-ends.md
      - guides/multi-agent.md
      - guides/randomization.md
      - guides/planning.md
      - guides/evaluation.md
      - guides/other-libraries.md
  - Environments:
      - environments/index.md
      - environments/baselines.md
      - Classic control: environments/classic/
      - Toy text: environments/toy_text/
      - MiniGrid: environments/minigrid/
      - Particle worlds (MPE): environments/mpe/
      - Board games: environments/board/
      - Orbital games: environments/orbital/
      - Lattice worlds: environments/lattice/
  - Reference:
      - reference/index.md
      - Using environments:
          - reference/vector.md
          - reference/wrappers.md
          - reference/adapters.md
          - reference/engine.md
          - reference/errors.md
      - Agents:
          - reference/learning.md
          - reference/planning.md
          - reference/evaluation.md
      - Writing environments:
          - reference/kernel.md
          - reference/cython.md
          - reference/kit.md
      - Families:
          - reference/standard-tasks.md
          - reference/orbital.md
          - reference/lattice.md
      - reference/command-line.md
      - reference/formats.md
      - reference/limits.md
  - Development:
      - development/architecture.md
      - development/contributing.md
