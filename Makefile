PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
DATA ?= data
WORK ?= runs

.PHONY: run install test test-slow lint format bench studies

# The course assignment: both decoders, on Flickr8k if it lies in data/, and else on the demo set.
run: install
	$(BIN)/python code/assignment.py --type rnn --chkpt_path rnn_model
	$(BIN)/python code/assignment.py --type transformer --chkpt_path transformer_model

install: $(VENV)/installed

$(VENV)/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet -r requirements.txt
	touch $@

test: install
	$(BIN)/pytest -n 2 --dist loadfile

test-slow: install
	$(BIN)/pytest -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .
