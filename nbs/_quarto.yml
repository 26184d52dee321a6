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
  sidebar:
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
      - section: Models
        contents: models/**/*.ipynb
      - section: Baselines
        contents: baselines/**/*.ipynb
      - section: Internals
        contents:
          - package.ipynb
          - nn.ipynb
          - section: Common
            contents: common/*.ipynb
          - section: Data
            contents: data/*.ipynb
          - book/diagrams.ipynb
          - section: Kernels
            contents: kernels/*.ipynb
          - section: Training
            contents: training/*.ipynb
          - section: Serving
            contents: serving/*.ipynb
          - section: Studies
            contents: studies/*.ipynb
          - section: Command line
            contents: cli/*.ipynb
