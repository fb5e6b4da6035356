site_name: rszoo
site_description: A model zoo and benchmark for classifying aerial and satellite imagery
strict: true
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # no requests to a font service
  features: [content.code.copy, navigation.sections]

markdown_extensions:
  - tables
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            docstring_section_style: list
            docstring_options: { warn_missing_types: false }

nav:
  - index.md
  - Tutorials:
      - tutorials/folder.md
      - tutorials/map.md
      - tutorials/network.md
  - Use:
      - prediction.md
      - products.md
      - maps.md
      - weights.md
      - data.md
      - splits.md
      - training.md
      - labels.md
      - evaluation.md
      - multi_label.md
      - landsat.md
      - outputs.md
  - Models:
      - models.md
      - models/rszoo.md
      - models/rdn.md
      - models/lie_glnet.md
      - models/poep.md
      - models/baselines.md
  - Measure:
      - results.md
      - papers.md
      - benchmark.md
      - own_networks.md
      - leaderboard.md
      - speed.md
      - inference.md
      - kernels.md
  - Develop:
      - architecture.md
      - contributing.md
      - api.md
