name: Test and publish
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - name: Install torch's CPU build, since the CUDA one would fill the disk
        run: |
          python -m venv .venv
          pipx run uv pip install --python .venv --torch-backend cpu -c constraints.txt torch
      - run: make demo
      - run: make test
      - if: runner.os == 'Linux'
        uses: quarto-dev/quarto-actions/setup@v2
      - if: runner.os == 'Linux'
        uses: actions/setup-node@v6
        with:
          node-version: 26
      - if: runner.os == 'Linux'
        run: make docs
      - if: runner.os == 'Linux'
        uses: actions/upload-pages-artifact@v5
        with:
          path: _docs
  # This needs Settings > Pages > Source set to "GitHub Actions", once.
  publish:
    if: github.event_name == 'push'
    needs: test
    runs-on: ubuntu-latest
    concurrency: pages
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v5
