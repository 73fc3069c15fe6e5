site_name: occamlab
site_description: Measure which functions a PyTorch network favours, and bound its test error.
strict: true
use_directory_urls: false # so that the built pages open from disk

theme:
  name: material
  font: false # the site fetches nothing
  palette:
    primary: white
  features: [content.code.copy, navigation.footer, navigation.tabs, navigation.top]
extra_css: [style.css]

hooks: [manual/generated_pages.py]
watch: [README.md, src]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_section_style: list
            docstring_options: {warn_missing_types: false, warn_unknown_params: false} # "a, b:" shares a line
            extensions: [manual/doctest_fences.py]
            merge_init_into_class: true
            filters: ["!^_"]
            separate_signature: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false

markdown_extensions:
  - toc: {permalink: true, toc_depth: 3}
  - pymdownx.highlight
  - pymdownx.superfences

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start:
      - Overview: index.md
      - Reading the report: report.md
      - From neural-tangents, mup or Adam: switching.md
  - Guides:
      - Your data and model:
          - Data: data.md
          - Datasets, loaders and image folders: pipelines.md
          - Models: models.md
          - Text and pretrained models: text.md
          - Graphs: graphs.md
      - Before training:
          - Audit a model: audit.md
          - Checks of the model: model-checks.md
          - Checks of the data: data-checks.md
          - Forecasts and learning curves: forecast.md
          - Find wrong labels: suspect-rows.md
          - The certificate: certificate.md
          - The theory in an audit: audit-theory.md
          - What holds it back: verdict.md
          - Choose among models: compare.md
          - Check the initial scale: phase.md
          - Sample the prior: prior.md
          - Compute kernels: kernels.md
      - Training:
          - Train a model: training.md
          - Predict: predict.md
          - Drop the learning rate: optimizers.md
          - Scale the width: parameterizations.md
          - Train thousands of networks: ensembles.md
      - What was learned:
          - Analyse features: features.md
          - Track your own loop: tracking.md
          - Inspect a checkpoint: checkpoints.md
          - Compare training with Bayes: posterior.md
      - At scale:
          - Long runs: long-runs.md
          - Many machines: cluster.md
          - GPUs: devices.md
  - Methods:
      - Bounds and probabilities:
          - The bound: bound.md
          - Inference with a kernel: inference.md
          - Rank curves: ranks.md
          - Small probabilities: small-probabilities.md
          - The theory of Zipf's law: zipf-theory.md
      - Simplicity:
          - Complexity: complexity.md
          - Complexity and generalisation: occam.md
      - Solvable models:
          - The discrete network: dfcn.md
          - Learning Boolean rules: dfcn-learning.md
          - The onset of feature learning: two-layer.md
      - Corrections to the thesis: corrections.md
  - Results:
      - Gallery: gallery.md
      - Experiments: experiments.md
      - Benchmarks: benchmarks.md
  - Reference:
      - Public interface: api.md
      # manual/generated_pages.py adds the command line and a page for each package here.
      - Findings and their keys: findings.md
      - Limits: limits.md
      - File formats: formats.md
      - Changelog: CHANGELOG.md
      - Architecture: architecture.md
      - Credits: credits.md
