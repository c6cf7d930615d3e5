# TensorFlow has no wheel for Python 3.15 yet, so take the newest Python that it has one for.
SUPPORTED := $(foreach minor,14 13 12 11,python3.$(minor))
FOUND = $(firstword $(foreach python,$(SUPPORTED),$(shell $(python) -c 'print("$(python)")' 2>/dev/null)))
PYTHON ?= $(or $(FOUND),$(error TensorFlow needs Python 3.11 to 3.14. Install 3.14, or name one with PYTHON=))
VENV ?= .venv
BIN := $(VENV)/bin
DATA ?= data
WORK ?= runs

.PHONY: run install install-dev notebook test test-slow lint format bench studies shipped

# Models of the demo set stay under runs/, so that they are never taken for models of Flickr8k.
HAS_DATA := $(filter-out data/README.md,$(wildcard data/*))
MODELS := $(if $(HAS_DATA),,runs/demo/)

# The course assignment: both decoders, on Flickr8k if it lies in data/, and else on the demo set.
run: install
	$(BIN)/python code/assignment.py --type rnn --chkpt_path $(MODELS)rnn_model
	$(BIN)/python code/assignment.py --type transformer --chkpt_path $(MODELS)transformer_model

# The product alone, at the versions of requirements.txt.
install: $(VENV)/installed

$(VENV)/installed: requirements.txt pyproject.toml
	$(if $(wildcard $(BIN)/pip),,$(PYTHON) -m venv $(VENV))
	grep -v '^-e' requirements.txt >$(VENV)/constraints.txt
	$(BIN)/python -m pip install --quiet -c $(VENV)/constraints.txt -e .
	touch $@

# With the tools for tests and lint.
install-dev: $(VENV)/installed-dev

$(VENV)/installed-dev: $(VENV)/installed
	$(BIN)/python -m pip install --quiet -r requirements.txt
	touch $@

notebook: install
	$(BIN)/python -m pip install --quiet -c $(VENV)/constraints.txt -e '.[notebook]'
	$(BIN)/jupyter lab visualize.ipynb

test: install-dev
	$(BIN)/pytest -n 2 --dist loadfile

test-slow: install-dev
	$(BIN)/pytest -m slow

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install-dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

# The rest need Flickr8k in $(DATA), and keep their stores and runs in $(WORK).
STORES := $(WORK)/stores

# For example: make shipped DATASETS="coco data" SHIPPED_FLAGS="--weights 1,0.6 --text captions.jsonl"
DATASETS ?= $(DATA)

shipped: install
	$(BIN)/python studies/shipped/make.py $(DATASETS) $(SHIPPED_FLAGS) --work $(WORK)/shipped

studies: install-dev
	$(BIN)/captioner prepare $(DATA) -o $(STORES)/resnet50 --encoder resnet50 --no-grid --augment 1
	$(BIN)/captioner prepare $(DATA) -o $(STORES)/inception_v3 --encoder inception_v3
	$(BIN)/captioner prepare $(DATA) -o $(STORES)/vgg16 --encoder vgg16 --no-grid
	for study in studies/*.toml; do $(BIN)/captioner sweep $$study --data $(STORES) -o $(WORK)/studies || exit; done

bench: install-dev
	for name in course grading training scale decoding score commands serve; do \
	  $(BIN)/python benchmarks/$$name.py --data $(DATA) --work $(WORK) || exit; done
