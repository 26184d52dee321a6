project:
  type: website
  output-dir: _docs
format:
  html:
    theme: default
    css: site.css  # this and fit.html come from tools/site
    include-after-body: fit.html
    toc: true
    fontsize: 15px
    code-overflow: wrap
    tbl-colwidths: false
    grid:
      sidebar-width: 230px
      body-width: 850px
      margin-width: 200px
    html-math-method:
      method: katex
      url: /katex/
website:
  title: dgnn-nb
  page-navigation: true
  navbar:
    search: true
    left:
      - text: Tutorial
        href: guide/tutorial.ipynb
      - text: Chapters
        href: 01_graph.ipynb
      - text: Results
        href: guide/results.ipynb
      - { text: Models, href: models/contract.ipynb }
      - { text: Baselines, href: baselines/popularity.ipynb }
      - text: Internals
        menu:
          - { text: Common, href: common/errors.ipynb }
          - { text: Data, href: data/dataset.ipynb }
          - { text: Kernels, href: kernels/switch.ipynb }
          - { text: Training, href: training/trainer.ipynb }
          - { text: Serving, href: serving/recommender.ipynb }
          - { text: Studies, href: studies/study.ipynb }
          - { text: Command line, href: cli/main.ipynb }
  # Each folder of code has a sidebar of its own: one of every page would triple the build time.
  sidebar:
    - id: models
      title: Models
      style: docked
      contents: models/**/*.ipynb
    - id: baselines
      title: Baselines
      style: docked
      contents: baselines/**/*.ipynb
    - id: common
      title: Common
      style: docked
      contents: [package.ipynb, nn.ipynb, book/diagrams.ipynb, auto: common/*.ipynb]
    - id: data
      title: Data
      style: docked
      contents: data/*.ipynb
    - id: kernels
      title: Kernels
      style: docked
      contents: kernels/*.ipynb
    - id: training
      title: Training
      style: docked
      contents: training/*.ipynb
    - id: serving
      title: Serving
      style: docked
      contents: serving/*.ipynb
    - id: studies
      title: Studies
      style: docked
      contents: studies/*.ipynb
    - id: command
      title: Command line
      style: docked
      contents: cli/*.ipynb
    - id: main
      style: docked
      collapse-level: 1
      contents:
        - text: Home
          href: index.ipynb
        - section: Guide
          contents:
            - guide/tutorial.ipynb
            - guide/usage.ipynb
            - guide/own_data.ipynb
            - guide/backtests.ipynb
            - guide/serving.ipynb
            - guide/scaling.ipynb
            - guide/datasets.ipynb
            - guide/runs.ipynb
            - guide/editing.ipynb
            - guide/operators.ipynb
            - guide/results.ipynb
            - guide/reproducing.ipynb
            - guide/api.ipynb
            - guide/credits.ipynb
        - section: Chapters
          contents: 0*.ipynb
        - section: Experiments
          contents: experiments/*.ipynb
        - { text: Models, href: models/contract.ipynb }
        - { text: Baselines, href: baselines/popularity.ipynb }
        - section: Internals
          contents:
            - { text: Common, href: common/errors.ipynb }
            - { text: Data, href: data/dataset.ipynb }
            - { text: Kernels, href: kernels/switch.ipynb }
            - { text: Training, href: training/trainer.ipynb }
            - { text: Serving, href: serving/recommender.ipynb }
            - { text: Studies, href: studies/study.ipynb }
            - { text: Command line, href: cli/main.ipynb }
