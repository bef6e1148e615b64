PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint stubs check-stubs bench

demo: $(VENV)/.installed
	$(BIN)/vqaprobe demo --overwrite

test: lint check-stubs build/triton/.made
	$(BIN)/pytest

lint: $(VENV)/.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# QUESTIONS is a VQA questions file or table; BENCH holds further options.
QUESTIONS ?= $(if $(VQAPROBE_DATA),$(VQAPROBE_DATA)/vqa1_val_text.csv.gz)
bench: $(VENV)/.installed
	@test -n "$(QUESTIONS)" || { echo "usage: make bench QUESTIONS=FILE (see docs/benchmarks.md)"; exit 2; }
	$(BIN)/python -m benchmarks.battery --questions "$(QUESTIONS)" $(BENCH)

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(PIP) --editable ".[dev]"
	touch $@

build/triton/.made: tests/real_triton/install.py | $(VENV)/.installed
	$(BIN)/python -m tests.real_triton.install
	mkdir -p $(@D) && touch $@

# Stubs refuse a runtime older than their generator, so the generator is the oldest that we support.
build/protoc/grpc_tools: | $(VENV)/.installed
	$(PIP) --no-deps --target build/protoc grpcio-tools==1.71.0

generate = PYTHONPATH=build/protoc $(BIN)/python -m grpc_tools.protoc -Ivqaprobe_proto=proto \
	--python_out=$(1) --pyi_out=$(1) --grpc_python_out=$(1) vqaprobe_proto/probe.proto

stubs: build/protoc/grpc_tools
	$(call generate,proto)

check-stubs: build/protoc/grpc_tools
	rm -rf build/stubs && mkdir build/stubs
	$(call generate,build/stubs)
	for stub in build/stubs/vqaprobe_proto/*; do diff $$stub proto/vqaprobe_proto || exit 1; done
