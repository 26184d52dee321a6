project:
  type: website
  output-dir: _docs
format:
  html:
    theme: default
    toc: true
    fontsize: 15px
    code-overflow: wrap
    grid:
      body-width: 950px
    html-math-method: mathml
website:
  title: dgnn-nb
  sidebar:
    style: floating
    search: true
    collapse-level: 1
    contents:
      - index.ipynb
      - section: Guide
        contents:
          - guide/tutorial.ipynb
          - guide/usage.ipynb
          - guide/own_data.ipynb
          - guide/backtests.ipynb
          - guide/serving.ipynb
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
      - section: Models
        contents: models/**/*.ipynb
      - section: Baselines
        contents: baselines/**/*.ipynb
      - section: Experiments
        contents: experiments/*.ipynb
      - section: Internals
        contents:
          - package.ipynb
          - nn.ipynb
          - section: Common
            contents: common/*.ipynb
          - section: Data
            contents: data/*.ipynb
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
