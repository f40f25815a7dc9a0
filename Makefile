# BasicSR cannot be built on Python 3.13 or newer, so take an older one where there is one.
PYTHON ?= $(shell for python in python3 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info[:2] not in [(3, 11), (3, 12)])' 2>/dev/null \
	&& echo $$python && exit; done; echo python3)
BIN := .venv/bin
# In setuptools' default editable mode, a clone named atdsr hides the package from programs started beside it.
EDITABLE := --no-build-isolation --config-settings editable_mode=compat -e
# Known versions, so that a new release elsewhere cannot break the tests.
INSTALL := $(BIN)/pip install --constraint constraints.txt
PACKAGING := constraints.txt pyproject.toml setup.py atdsr/plugin/atdsr.pth

.PHONY: install demo test gpu lint

install: .venv/.installed

demo: .venv/.installed
	$(BIN)/atdsr demo

test: .venv/.installed-dev
	$(BIN)/pytest -n 2 --dist worksteal

# For a machine with a GPU: its tests, then its benchmarks.
gpu: .venv/.installed-dev
	$(BIN)/python -c 'import sys, torch; sys.exit(None if torch.cuda.is_available() else "no GPU found")'
	$(BIN)/pytest -k gpu
	$(BIN)/python -m benchmarks.networks

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# BasicSR's setup.py asks for torch, which an isolated build would download a second time.
.venv/.installed: $(PACKAGING) | $(BIN)/pip
	$(INSTALL) 'setuptools>=77,<81' wheel cython numpy 'torch>=2.11' torchvision
	$(INSTALL) $(EDITABLE) .
	@# The OpenCV that BasicSR asks for needs libGL, which servers and containers often lack.
	$(BIN)/python -c 'import cv2' 2>/dev/null || $(INSTALL) --force-reinstall --no-deps opencv-python-headless
	touch $@

.venv/.installed-dev: .venv/.installed
	$(INSTALL) $(EDITABLE) '.[dev]'
	touch $@
