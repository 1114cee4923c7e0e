PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
TEST_READY := .venv/.test-ready

.PHONY: setup run lint check test system-packages test-py38 test-slow test-isaaclab test-mjlab test-gpu bench

setup: $(READY)

$(READY): setup.py constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -c constraints.txt -e '.[usd,onnx]'
	touch $@

$(TEST_READY): setup.py constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -c constraints.txt -e '.[usd,onnx,wandb,test]'
	touch $(READY) $@

# In a terminal the viewer stays up after training, unless ARGS start none.
STAY = $(if $(filter headless=True headless=true eval_worker=False eval_worker=false,$(ARGS)),,viewer.stay=True)

run: $(READY)
	@if test -t 0 && test -t 1; then set -- $(STAY); fi; \
	set -- $(BIN)/python train.py task=Ant eval_worker=True capture_video=True "$$@" $(ARGS); \
	echo "$$@"; exec "$$@"

lint: $(TEST_READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests that start no program and no browser, and take the least time for what they cover.
QUICK = tests/store tests/policy tests/tasks/test_settings.py tests/tasks/test_against_plain_mujoco.py \
	tests/scoring/test_best_is_kept.py tests/scoring/test_scenarios.py tests/scoring/test_pacing.py \
	tests/trainers/rl_games/test_matches_rl_games.py tests/envs/test_adapter_contracts.py tests/cli/test_arguments.py \
	tests/outputs/test_console.py tests/viewer/test_parts.py tests/test_conventions.py

check: lint
	$(BIN)/pytest -q -n 2 --dist loadfile $(QUICK)

# Neither installing, nor the linters, nor the tests on Python 3.8 fill two cores, so they run side by side.
test:
	$(MAKE) --jobs=2 --output-sync test-py38 lint system-packages
	$(BIN)/python -m compileall -q isaac_eval  # or, with PYTHONDONTWRITEBYTECODE, each program that a test starts would
	$(BIN)/pytest -n 2 --dist loadfile

system-packages:
	tools/install_system_packages.sh

test-py38:
	tools/test_py38.sh

test-slow: $(TEST_READY)
	tools/test_slow.sh

test-isaaclab: $(TEST_READY)
	tools/test_isaaclab.sh -rP

test-mjlab: $(TEST_READY)
	tools/test_mjlab.sh -rP

test-gpu: $(TEST_READY)
	$(BIN)/python -c 'import torch, sys; sys.exit(0 if torch.cuda.is_available() else "make test-gpu needs a CUDA device.")'
	$(BIN)/pytest -m gpu tests/gpu -rs

# rl_games' own evaluation mode, the peer, starts only with an older watchdog.
.venv/peer: | $(READY)
	$(BIN)/pip install --no-deps --target $@ watchdog==4.0.2

bench: $(TEST_READY) .venv/peer
	$(BIN)/python -m tools.bench
	if $(BIN)/python -c 'import torch, sys; sys.exit(not torch.cuda.is_available())'; \
	then $(BIN)/python -m tools.bench --device cuda:0; else $(BIN)/python -m tools.bench --rehearse; fi
