# BasicSR cannot be built on Python 3.13 or newer, so take an older one where there is one.
PYTHON ?= $(shell for python in python3 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info[:2] not in [(3, 11), (3, 12)])' 2>/dev/null \
	&& echo $$python && exit; done; echo python3)
BIN := .venv/bin
# In setuptools' default editable mode, a clone named atdsr hides the package from programs started beside it.
EDITABLE := --no-build-isolation --config-settings editable_mode=compat -e
# Known versions, so that a new release elsewhere cannot break the tests.
INSTALL := $(BIN)/pip install --constraint constraints.txt
PINNED := --constraint constraints.txt --no-deps
PACKAGING := constraints.txt pyproject.toml setup.py atdsr/plugin/atdsr.pth

.PHONY: install demo test gpu lint

install: .venv/.installed

demo: .venv/.installed
	$(BIN)/atdsr demo

test: .venv/.installed-dev
	$(BIN)/pytest -n 2 --dist worksteal

# The tests and benchmarks for a GPU, or some of them: make gpu PARTS='tests speed' RESULTS=folder
RESULTS ?= results/gpu
GPU_VENV := $(if $(wildcard wheels),.venv-offline,.venv)
gpu: $(GPU_VENV)/.installed-dev
	$(GPU_VENV)/bin/python scripts/check_gpu.py $(PARTS) --results '$(RESULTS)'

# For a GPU machine with no network, whose Python has PyTorch and the usual scientific packages:
# run this here, and take the folder along.
TARGET ?= --python-version 3.12 --platform manylinux_2_28_x86_64 --platform manylinux2014_x86_64
wheels: | .venv/.installed
	$(BIN)/pip wheel $(PINNED) --no-build-isolation --wheel-dir build/wheels basicsr
	$(BIN)/pip download $(PINNED) $(TARGET) --dest build/wheels \
		annotated-types isal lmdb pydantic pydantic-core spandrel typing-extensions typing-inspection
	mv build/wheels $@

.venv-offline/.installed-dev:
	$(PYTHON) -m venv --without-pip $(@D)
	site=$$(echo $(@D)/lib/python*/site-packages) && cp atdsr/plugin/atdsr.pth $$site && \
		$(PYTHON) -c 'import os, site; print(f"{os.getcwd()}\nimport site; [*map(site.addsitedir, {site.getsitepackages()})]")' \
		>$$site/machine.pth
	$(@D)/bin/python -m pip install --quiet --no-index --no-deps --no-compile wheels/*.whl
	touch $@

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
