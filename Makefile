PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
TEST_READY := .venv/.test-ready

.PHONY: setup run lint test test-gpu

setup: $(READY)

$(READY): setup.py constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -c constraints.txt -e '.[usd,onnx]'
	touch $@

$(TEST_READY): $(READY)
	$(BIN)/pip install -c constraints.txt -e '.[usd,onnx,wandb,test]'
	touch $@

run: $(READY)
	$(BIN)/python train.py task=Ant eval_worker=True capture_video=True $(ARGS)

lint: $(TEST_READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	tools/install_system_packages.sh
	$(BIN)/pytest -n 2 --dist loadfile

test-gpu: $(TEST_READY)
	$(BIN)/python -c 'import torch, sys; sys.exit(0 if torch.cuda.is_available() else "make test-gpu needs a CUDA device.")'
	$(BIN)/pytest -m gpu tests/gpu -rs
