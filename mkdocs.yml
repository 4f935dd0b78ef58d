site_name: quadric
theme:
  name: mkdocs
  highlightjs: false
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            filters: ["!^_", "^__(add|sub|call)__$"]
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            show_bases: false
            show_root_heading: true
            show_source: false
nav:
  - Home: index.md
  - Guide:
      - models.md
      - flexible.md
      - command.md
      - files.md
      - streams.md
      - bayesian.md
      - statistics.md
      - gaps.md
      - alarms.md
      - plots.md
      - clusters.md
      - export.md
      - examples.md
      - switching.md
  - Reference:
      - api.md
      - formulas.md
      - model-file.md
      - performance.md
      - quality.md
      - architecture.md
