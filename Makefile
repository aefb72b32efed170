PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
FOUND := $(VENV)/findings
SCANS := $(VENV)/runtimes
FUZZED := $(VENV)/rewriters
NEWEST := --env "ort=onnxruntime onnxruntime-ep-openvino" --env ov=openvino
WITH_FINDINGS := > /dev/null || test $$? -eq 1

export ORT_DISABLE_TELEMETRY := 1
# Tests start Python by the hundred. Each module is compiled as it is first used, and most never are.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench findings runtimes rewriters clean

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
	$(BIN)/python -m tests.bench.pages.findings_page $(FOUND) > $(FOUND)/findings.md
	mv $(FOUND)/findings.md docs/results/findings.md

# A cache of its own, so that each runtime is the newest.
RUNTIMES := tract opencv reference
runtimes: $(VENV)/installed
	rm -rf $(SCANS) && mkdir $(SCANS)
	for name in $(RUNTIMES); do \
		OVCHECK_CACHE=$(SCANS) $(BIN)/ovcheck scan --provider $$name --env $$name \
			--json $(SCANS)/$$name.json $(WITH_FINDINGS) || exit 1; \
	done
	$(BIN)/python -m tests.bench.pages.runtimes_page $(RUNTIMES:%=$(SCANS)/%.json) > $(SCANS)/runtimes.md
	mv $(SCANS)/runtimes.md docs/results/runtimes.md

# Likewise. `make rewriters FUZZ_SECONDS=5` is a quick try.
REWRITERS := onnxsim onnxslim onnxscript onnxoptimizer version-converter ort-optimized
FUZZ_SECONDS ?= 35
rewriters: $(VENV)/installed
	rm -rf $(FUZZED) && mkdir $(FUZZED)
	for name in $(REWRITERS); do \
		OVCHECK_CACHE=$(FUZZED) $(BIN)/ovcheck fuzz --time $(FUZZ_SECONDS) --provider $$name --env $$name \
			--json $(FUZZED)/$$name.json --save-cases $(FUZZED)/$$name $(WITH_FINDINGS) || exit 1; \
	done
	$(BIN)/python -m tests.bench.pages.rewriters_page $(FUZZ_SECONDS) $(REWRITERS:%=$(FUZZED)/%.json) \
		> $(FUZZED)/rewriters.md
	mv $(FUZZED)/rewriters.md docs/results/rewriters.md

clean:
	rm -rf .venv .venv-* .hypothesis .mypy_cache .pytest_cache .ruff_cache

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --editable '.[dev]'
	touch $@ $(VENV)/installed
