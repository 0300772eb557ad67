VENV := .venv
OUT ?= output
BIN := $(VENV)/bin
SAMPLE := data/phone_sales.csv

# uv provides the Python of .python-version. Without a working uv on the PATH, one is installed here.
UV_VENV := .uv
UV := $(shell uv --version >/dev/null 2>&1 && echo uv || echo $(UV_VENV)/bin/uv)
INSTALL := $(UV) pip install --quiet --python $(BIN)/python

.PHONY: demo test lint

demo: $(VENV)/.compiled
	$(BIN)/sepfit compare $(SAMPLE) --out $(OUT)/table1.csv --figures $(OUT)
	$(BIN)/sepfit fit $(SAMPLE) --link identity --out $(OUT)/phones.sepfit
	$(BIN)/sepfit elasticity $(OUT)/phones.sepfit $(SAMPLE) \
		--out $(OUT)/elasticities.csv --curves $(OUT)/curves.png
	$(BIN)/sepfit report $(SAMPLE) --model $(OUT)/phones.sepfit --out $(OUT)/report.html
	$(BIN)/sepreplay run $(SAMPLE) --model $(OUT)/phones.sepfit --out $(OUT)
	@echo "Open $(OUT)/report.html and $(OUT)/replay.html in a browser."

# One thread for each pytest worker, so that the workers do not compete for cores.
test: $(VENV)/.compiled $(VENV)/.testers
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -rs -n 2 --dist loadfile

lint: $(VENV)/.linters
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/numpydoc lint $$(find sepfit sepreplay -name '*.py')

# Outside the checkout, since pyenv refuses to run python3 where .python-version names a version
# that it lacks.
$(UV_VENV)/bin/uv:
	cd / && python3 -m venv --clear "$(CURDIR)/$(UV_VENV)"
	$(UV_VENV)/bin/python -m pip install --quiet uv

# An existing environment may have another interpreter, or be incomplete after a failed attempt.
$(VENV)/.installed: pyproject.toml .python-version | $(filter-out uv,$(UV))
	rm -rf $(VENV)
	$(UV) venv --quiet $(VENV)
	$(INSTALL) --editable .
	@touch $@

# Numba's cache misses a change to a kernel that another file calls.
$(VENV)/.compiled: $(VENV)/.installed sepfit/core/jit.py $(wildcard sepreplay/*.py sepreplay/*/*.py sepreplay/*/*/*.py)
	@find sepreplay -name '*.nb[ic]' -delete
	@touch $@

# Many tests start a process, which would recompile every import under PYTHONDONTWRITEBYTECODE.
$(VENV)/.testers: $(VENV)/.installed
	$(INSTALL) --compile-bytecode --editable ".[test]"
	@touch $@

$(VENV)/.linters: $(VENV)/.installed
	$(INSTALL) --editable ".[lint,dask]"
	@touch $@
