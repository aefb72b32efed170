PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
FOUND := $(VENV)/findings
NEWEST := --env "ort=onnxruntime onnxruntime-ep-openvino" --env ov=openvino
WITH_FINDINGS := > /dev/null || test $$? -eq 1

export ORT_DISABLE_TELEMETRY := 1

.PHONY: demo test lint bench findings clean

# Exit code 1 means findings, and the demo is there to show some.
demo: $(VENV)/installed
	$(BIN)/ovcheck run cases/reducelogsumexp.yaml || test $$? -eq 1

test: lint
	$(BIN)/pytest -q -n auto

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# `make bench ONLY="run scan"` picks suites.
bench: $(VENV)/installed-dev
	$(BIN)/python -m tests.bench $(ONLY)

findings: $(VENV)/installed
	rm -rf $(FOUND) && mkdir $(FOUND)
	$(BIN)/ovcheck scan --json $(FOUND)/scan.json $(WITH_FINDINGS)
	$(BIN)/ovcheck fuzz --time 600 --json $(FOUND)/fuzz.json --save-cases $(FOUND)/cases $(WITH_FINDINGS)
	$(BIN)/ovcheck run $(FOUND)/cases $(NEWEST) --json $(FOUND)/again.json $(WITH_FINDINGS)
	$(BIN)/ovcheck fuzz --time 600 $(NEWEST) --json $(FOUND)/newest.json $(WITH_FINDINGS)
	$(BIN)/python docs/findings_page.py $(FOUND) > $(FOUND)/findings.md
	mv $(FOUND)/findings.md docs/findings.md

clean:
	rm -rf .venv .venv-* .hypothesis .mypy_cache .pytest_cache .ruff_cache

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@ $(VENV)/installed
