# `make docs` gathers the pages and the files that they link to under build/pages.
site_name: evenrank
docs_dir: build/pages
site_dir: build/site
theme:
  font: false
  # With no second sidebar, 100 columns of code fit a window of 1280 px.
  features: [toc.integrate, content.code.copy, navigation.footer, navigation.sections]
extra_css: [docs/site.css]
validation:
  anchors: warn
nav:
  - Home: README.md
  - Tutorial: docs/tutorial.md
  - docs/which-tool.md
  - Guides:
      - docs/rank.md
      - docs/moderation.md
      - docs/attacks.md
      - docs/rerank.md
      - docs/targets.md
      - docs/inserts.md
      - docs/policy-file.md
      - docs/service.md
      - docs/audit.md
      - docs/evaluation.md
      - docs/spark.md
      - docs/recommenders.md
      - docs/data.md
      - docs/extending.md
  - Results:
      - docs/robust-results.md
      - docs/rerank-results.md
      - docs/inserts-results.md
      - docs/speed.md
      - docs/service-speed.md
  - Methods:
      - docs/robust.md
      - docs/rerank-methods.md
      - docs/pricing.md
      - docs/pacing.md
      - docs/audit-method.md
      - docs/paper-reputation.md
      - docs/paper-ofair.md
  - Look up:
      - docs/reference.md
      - docs/inputs.md
      - docs/metrics.md
      - docs/service-reference.md
      - docs/glossary.md
      - CHANGELOG.md
      - docs/development.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
