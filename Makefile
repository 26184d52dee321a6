# Every target first installs what it needs into .venv.
PYTHON ?= $(shell command -v python3.14 || echo python3)
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: demo lab test lint sync-check export tidy docs gpu-check
demo: .venv/.installed
	.venv/bin/dgnn reproduce --profile demo

lab: .venv/.installed
	.venv/bin/jupyter lab nbs

# One thread a process: the notebooks and the tests run in parallel. pytest runs the tutorial.
test: export OMP_NUM_THREADS = 1
test: lint sync-check
	.venv/bin/nbdev-test --skip-file-re '^([_.]|tutorial)'
	.venv/bin/pytest -q -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

# Needs a card and the data.
gpu-check: .venv/.installed
	.venv/bin/python tools/gpu_check.py reports/gpu

lint: .venv/.installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-cache

# Exports and cleans a copy from scratch, so that an orphaned module shows too.
sync-check: .venv/.installed
	@set -e; copy=$$(mktemp -d); trap 'rm -rf "$$copy"' EXIT; \
	cp -R nbs pyproject.toml settings.ini "$$copy"; \
	(cd "$$copy" && nbdev-export && nbdev-clean); \
	diff -rq -x __pycache__ -x .ipynb_checkpoints dgnn_nb "$$copy/dgnn_nb" \
	&& diff -rq -x .ipynb_checkpoints nbs "$$copy/nbs" \
	&& .venv/bin/python tools/site/readme.py --check \
	|| { echo "Out of sync with the notebooks: run 'make tidy', and delete orphaned modules."; exit 1; }

# This changes no notebook, so it is safe while they are open.
export: .venv/.installed
	.venv/bin/nbdev-export
	.venv/bin/python tools/site/readme.py

# Before a commit. JupyterLab has to reload the notebooks that this changes.
tidy: .venv/.installed
	.venv/bin/ruff format -q nbs
	.venv/bin/nbdev-clean
	$(MAKE) export

# Builds the site in _docs, and checks it in Chromium.
docs: .venv/.installed
	@for x in quarto npm; do command -v $$x > /dev/null || { echo "make docs needs $$x."; exit 1; }; done
	.venv/bin/python tools/site/build.py
	.venv/bin/python tools/site/check.py _docs

.venv/.installed: settings.ini constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info[:2] != (3, 14) and "Python 3.14 is needed: name it with make PYTHON=...")'
	$(PYTHON) -m venv .venv
	.venv/bin/pip install -q -c constraints.txt -e '.[dev,ray]'
	touch $@
