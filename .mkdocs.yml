site_name: sklogreg
docs_dir: docs
theme:
  name: readthedocs
  highlightjs: false
nav:
  - Getting started: index.md
  - Choosing a method: methods.md
  - Coming from scikit-learn: scikit-learn.md
  - The course: course.md
  - Streams: streams.md
  - Choosing and explaining a model: selection.md
  - Dask: dask.md
  - Warnings: warnings.md
  - Saving a model: saving.md
  - Limits: limits.md
  - The mathematics: mathematics.md
  - Benchmarks: benchmarks.md
  - API reference: api.md
  - Architecture and contributing: contributing.md
  - Changelog: changelog.md
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            inherited_members: true
            show_root_heading: true
            show_source: false
            show_bases: false
