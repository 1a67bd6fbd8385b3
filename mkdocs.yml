site_name: bidsgate
use_directory_urls: false  # so that the site also opens from a disk
theme:
  name: mkdocs
  highlightjs: false  # it would be fetched from another site
  navigation_depth: 3
plugins: [search]
hooks: [tools/site_home.py]
markdown_extensions: [def_list]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start:
      - Overview: index.md
      - tutorial.md
      - glossary.md
  - Guide:
      - tools.md
      - structures.md
      - tumours.md
      - cards.md
      - gate.md
      - choosing.md
      - inputs.md
      - masks.md
      - outputs.md
      - containers.md
      - clusters.md
      - demo.md
  - Experiments:
      - virtual.md
      - lesions.md
      - scoring.md
      - limits.md
      - rescan.md
      - robustness.md
      - atrophy.md
      - longitudinal.md
      - activation.md
      - evaluate.md
      - anatomy.md
  - Reference:
      - commands.md
      - python.md
      - api.md
      - metrics.md
      - architecture.md
  - Validation:
      - validation/data.md
      - validation/virtual.md
      - validation/lesions.md
      - validation/structures.md
      - validation/activation.md
      - validation/samseg.md
      - validation/anatomy.md
      - validation/metrics.md
      - validation/statistics.md
      - validation/choosing.md
      - validation/launches.md
      - validation/speed.md
