site_name: elmwood
site_dir: build/manual
exclude_docs: "*.py*"

theme:
  name: readthedocs
  navigation_depth: 2
extra_css: [reference/style.css]

nav:
  - index.md
  - Start:
      - command-line.md
      - models.md
      - Moving from hpelm and scikit-elm: moving.md
      - limits.md
  - Models:
      - automatic.md
      - elm.md
      - kernels.md
      - multilayer.md
      - growing.md
      - images.md
      - semi-supervised.md
  - Data:
      - tables.md
      - imperfect-data.md
      - batches.md
      - large-data.md
  - Using a model:
      - uncertainty.md
      - plots.md
      - model-files.md
      - onnx.md
  - Searching:
      - tuning.md
      - optimizers.md
  - Speed:
      - benchmarks.md
      - precision.md
      - latency.md
      - gpu.md
      - sweep.md
  - The papers:
      - paper-ml-felm.md
      - paper-hi-dkielm.md
  - Reference:
      - reference/models.md
      - reference/autoencoders.md
      - reference/files.md
      - reference/plots.md
      - reference/tuning.md
      - reference/optimize.md
  - The source:
      - architecture.md
      - model-format.md
      - development.md

validation:
  omitted_files: warn
  anchors: warn

markdown_extensions:
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            extensions: [dataclasses, docs/reference/shared_parameters.py]
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_source: false
