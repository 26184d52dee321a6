# Every target first installs what it needs into .venv.
PYTHON ?= $(shell command -v python3.14 || echo python3)
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: demo lab test lint sync-check export docs gpu-check
demo: .venv/.installed
	.venv/bin/dgnn reproduce --profile demo

lab: .venv/.installed
	.venv/bin/jupyter lab nbs

# One thread a process: the notebooks and the tests run in parallel.
test: export OMP_NUM_THREADS = 1
test: lint sync-check
	.venv/bin/nbdev-test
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
	&& .venv/bin/python .ci/readme.py | diff -q - README.md \
	|| { echo "Out of sync with the notebooks: run 'make export', and delete orphaned modules."; exit 1; }

export: .venv/.installed
	.venv/bin/ruff format -q nbs
	.venv/bin/nbdev-export
	.venv/bin/nbdev-clean
	.venv/bin/python .ci/readme.py > README.md

# Builds the site in _docs from a copy, in which the pages that show reports/ and the API are run.
docs: .venv/.installed
	@command -v quarto > /dev/null || { echo "make docs needs Quarto on the PATH."; exit 1; }
	rm -rf build/site _docs && mkdir -p build/site
	cp -R nbs reports dgnn_nb pyproject.toml settings.ini build/site
	cd build/site && nbdev-test nbs/guide --file-re '^(api|results)' --n-workers 0 --save && nbdev-docs
	mv build/site/_docs .
	.venv/bin/python .ci/links.py _docs

.venv/.installed: settings.ini constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info[:2] != (3, 14) and "Python 3.14 is needed: name it with make PYTHON=...")'
	$(PYTHON) -m venv .venv
	.venv/bin/pip install -q -c constraints.txt -e '.[dev,ray]'
	touch $@
