site_name: stratagp
site_description: Gaussian processes from one layer to many
use_directory_urls: false # Links then also work in a folder on disk.
exclude_docs: |
  hooks.py
  __pycache__/
not_in_nav: /examples/
hooks: [docs/hooks.py]
watch: [src, examples]

theme:
  name: material
  font: false # Web fonts would come from another host.
  features: [navigation.sections, navigation.footer, content.code.copy]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/hooks.py:Tidy]
            filters: ["!^_", "!^(choices|predict_codes|saved_fields)$"]
            # Equinox makes its own constructors, which static analysis does not see.
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            docstring_section_style: list
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_attribute_values: false
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Start:
      - guide.md
      - choosing.md
      - Command line: command-line.md
      - Coming from other libraries: coming-from.md
      - gallery.md
  - Predict from a table:
      - Automatic regressor: automatic.md
      - Kernels: kernels.md
      - likelihoods.md
      - Several targets: models.md
      - large.md
      - deep.md
      - Uncertain inputs: uncertain-inputs.md
  - Find structure:
      - latent.md
      - dynamics.md
      - anomalies.md
  - Choose experiments:
      - optimisation.md
      - Emulation: emulation.md
  - Map and locate:
      - fields.md
      - Positions: positions.md
  - Build your own:
      - Extending: extending.md
      - programs.md
      - architecture.md
  - Measurements:
      - performance.md
      - Results: results.md
      - Timings: timings.md
  - Reference:
      - Estimators and functions: reference.md
      - Parts, scores and plots: reference-parts.md
      - The core: reference-core.md
      - methods.md
      - equations.md
