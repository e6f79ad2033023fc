PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

VERSION := $(shell sed -n 's/^__version__ = "\(.*\)"/\1/p' core/usher_core/__init__.py)

.PHONY: demo test conformance bench lint lock generate dist

demo: $(READY)
	$(BIN)/usher demo

# The control planes trade memory for less garbage collection, and start no threads that would only compete.
# Three workers keep two cores busy while one of them waits.
test: $(READY)
	GOGC=300 GOMAXPROCS=1 $(BIN)/pytest --numprocesses 3 --dist loadfile

# Needs real programs: see CONTRIBUTING.md. The summary names each test that was skipped, and why.
conformance: $(READY)
	$(BIN)/pytest tests/conformance --verbose --no-fold-skipped

# Only the plot needs the extra, so no other target waits for it.
bench: $(READY)
	$(if $(USHER_BENCH_PLOT),$(BIN)/pip install --quiet --editable '.[plot]')
	$(BIN)/python -m benchmarks $(PARTS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Run it after changing deploy/knative, the code behind `usher install`, the version, or a docstring that
# docs/reference.md shows.
generate: $(READY)
	$(BIN)/python -m deploy.generate
	$(BIN)/python -m docs.generate

# A release is these files and the image. It needs Helm.
dist: $(READY)
	rm -rf dist
	$(BIN)/python -m hatchling build
	helm package deploy/helm/usher --destination dist --kubeconfig /dev/null
	tar --create --gzip --directory deploy --file dist/usher-manifests-$(VERSION).tar.gz knative monitoring argo-cd velero
	cd dist && sha256sum -- * >SHA256SUMS

# DOCKER=podman works too. OVERLAY is the kustomization to apply.
DOCKER ?= docker
OVERLAY ?= deploy/knative
# An IMAGE with no tag gets the version.
TAGGED = $(IMAGE)$(if $(findstring :,$(notdir $(IMAGE))),,:$(VERSION))

.PHONY: image deploy

image:
	$(if $(strip $(IMAGE)),,$(error IMAGE is not set. Name an image that your cluster can pull: make $(MAKECMDGOALS) IMAGE=registry.example.com/usher))
	$(DOCKER) build --tag "$(TAGGED)" .

deploy: image
	$(DOCKER) push "$(TAGGED)"
	id=$$($(DOCKER) image inspect --format '{{.Id}}' "$(TAGGED)") && \
	manifests=$$(deploy/render.sh "$(OVERLAY)" "$(TAGGED)" "$$id") && \
	printf '%s\n' "$$manifests" | kubectl apply --filename -

# Needs uv. Run it after changing the dependencies in pyproject.toml.
NOT_IN_IMAGE := py-rattler rich markdown-it-py mdurl pygments
COMPILE := uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --no-header --no-annotate
lock:
	$(COMPILE) --extra dev --output-file requirements/dev.lock
	$(COMPILE) --constraint requirements/dev.lock $(addprefix --no-emit-package ,$(NOT_IN_IMAGE)) --output-file requirements/image.lock

$(READY): pyproject.toml requirements/dev.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --requirement requirements/dev.lock --editable .
	touch $@
