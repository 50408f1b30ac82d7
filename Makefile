# `demo` and `check` need only Rust. The other targets also need a C compiler and Python 3.11 or later, and those that
# test, generate or release need micromamba (or set CONDA=mamba or CONDA=conda). The rest is installed in .venv.

DEV := .venv/bin
DEPLOY := .venv/deploy/bin
TOOLS := .venv/conda/bin
RELEASE_TOOLS := .venv/conda-release/bin
CONDA ?= micromamba
CONFIG := infra/samconfig.toml
SAVED := $(wildcard $(CONFIG))
SAVED_ARCH := $(if $(shell grep -s 'Architecture=[^ ]*arm64' $(CONFIG)),arm64,x86_64)
ARCH ?= $(SAVED_ARCH)
LAMBDA_TARGET := $(subst arm64,aarch64,$(ARCH))-unknown-linux-gnu
COMPILED := $(or $(CARGO_TARGET_DIR),target)
JANITOR := $(COMPILED)/debug/eks-janitor
RELEASE := target/dist

# By default, those of the release's targets that this machine has. Only a Mac can link for macOS.
ALL_TARGETS := x86_64-unknown-linux-gnu aarch64-unknown-linux-gnu \
	$(if $(filter Darwin,$(shell uname)),x86_64-apple-darwin aarch64-apple-darwin)
TARGETS ?= $(filter $(ALL_TARGETS),$(shell rustup target list --installed))

# Zig links against an old glibc, so that the binaries run on Lambda and on any current Linux. Its path is among what
# Cargo compares before it compiles the SDK again, so links are resolved.
compile_linux = PATH="$(realpath $(DEPLOY)):$$PATH" cargo zigbuild --release --locked --target $(1).2.26 \
	--bin intake --bin sweeper $(2)
compile_macos = cargo build --release --locked --target $(1) $(2)

export SAM_CLI_TELEMETRY := 0

.PHONY: demo check test test-rust test-infra test-acceptance test-clients tools generate binaries release-folder release package deploy benchmark

# These two leave out the AWS SDK. With fewer packages Cargo resolves other features, so they have a folder of their own.
demo:
	cargo run --locked --target-dir $(COMPILED)/check -p janitor-sim --bin demo

check:
	cargo test --locked --target-dir $(COMPILED)/check -p janitor-core -p janitor-commands -p janitor-sim

test: test-rust test-infra test-acceptance

test-rust test-infra test-acceptance test-clients benchmark: export AWS_EC2_METADATA_DISABLED := true

test-rust: $(DEV)/.installed $(TOOLS)/.installed
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- --deny warnings
	cargo test --workspace --locked

test-infra: $(DEV)/.installed $(DEPLOY)/.installed $(TOOLS)/.installed $(RELEASE_TOOLS)/.installed
	$(DEV)/ruff check infra tests tests/errors/run
	$(DEV)/ruff format --check infra tests tests/errors/run
	$(DEV)/mypy
	$(DEV)/cfn-lint --include-checks I --template infra/template.yaml infra/smoke/template.yaml
	$(DEPLOY)/sam validate --lint --template infra/template.yaml --region eu-west-1
	$(TOOLS)/shellcheck .ci/run .github/workflows/*.sh tests/acceptance/run tests/*-rescue/run
	$(TOOLS)/actionlint -shellcheck $(TOOLS)/shellcheck
	$(DEV)/python -m pytest --quiet infra/tests
	export PATH="$(abspath $(TOOLS)):$$PATH" && cd infra/cdk && npm ci --no-audit --no-fund && npm test

# Scores the reader of errors. Then deploys the template on a model of AWS, and judges the real binaries.
test-acceptance: tools
	cargo build --workspace --locked
	tests/errors/run $(JANITOR)
	tests/acceptance/run --bin-dir $(COMPILED)/debug

# The trials with real OpenTofu and a real Kubernetes API server.
test-clients: tools
	cargo build --workspace --locked
	tests/tofu-rescue/run $(JANITOR)
	tests/tofu-rescue/run $(JANITOR) --guard
	tests/tofu-rescue/run $(JANITOR) --bare
	tests/tofu-rescue/run --suite clients.py $(JANITOR)
	tests/kube-rescue/run $(JANITOR)
	tests/kube-rescue/run --suite ordinary.py $(JANITOR)

tools: $(DEV)/.installed $(TOOLS)/.installed

# Carries a change of the code into infra/contract.json, and one of infra/template.yaml into the Terraform module.
generate: $(DEV)/.installed $(TOOLS)/.installed
	WRITE_CONTRACT=1 cargo test --workspace --locked --lib contract
	$(DEV)/python -m infra.derive.terraform

release: binaries
	$(MAKE) release-folder

binaries: $(DEPLOY)/.installed
	$(if $(TARGETS),,$(error no target to build: run `rustup target add x86_64-unknown-linux-gnu`))
	$(foreach target,$(TARGETS), \
		$(call compile_$(if $(findstring linux,$(target)),linux,macos),$(target),--bin eks-janitor) &&) true

# Apart from `binaries`, so that the workflow can compile each target on a machine of its own.
release-folder: $(DEV)/.installed $(RELEASE_TOOLS)/.installed
	rm -rf $(RELEASE)
	$(DEV)/python -m infra.release $(COMPILED) $(RELEASE) $(TARGETS)

# Leaves target/lambda/<name>/bootstrap for SAM, and target/lambda/<name>.zip.
package: $(DEPLOY)/.installed
	$(if $(filter-out x86_64 arm64,$(ARCH)),$(error ARCH must be x86_64 or arm64, not $(ARCH)))
	rustup target list --installed | grep -qx $(LAMBDA_TARGET) || rustup target add $(LAMBDA_TARGET)
	$(call compile_linux,$(LAMBDA_TARGET))
	for name in intake sweeper; do \
		mkdir -p target/lambda/$$name && \
		cp $(COMPILED)/$(LAMBDA_TARGET)/release/$$name target/lambda/$$name/bootstrap && \
		$(DEPLOY)/python -m zipfile --create target/lambda/$$name.zip target/lambda/$$name/bootstrap || exit; \
	done

# The first run saves its settings. Later ones pass none, because one override would make SAM ignore all that are saved.
deploy: $(CONFIG) package
	$(if $(filter-out $(SAVED_ARCH),$(ARCH)),$(if $(SAVED),$(error $(CONFIG) says $(SAVED_ARCH): change Architecture there)))
	$(if $(and $(SAVED),$(MODE)),$(if $(shell grep -w 'Mode=$(MODE)' $(CONFIG)),,$(error $(CONFIG) has another mode: change it there)))
	$(DEPLOY)/sam deploy --template infra/template.yaml --config-file $(abspath $(CONFIG))

$(CONFIG):
	$(if $(filter report fix,$(MODE)),,$(error the first deployment needs MODE=report or MODE=fix))
	printf '%s\n' 'version = 0.1' '[default.deploy.parameters]' 'stack_name = "eks-janitor"' 'resolve_s3 = true' \
		'capabilities = "CAPABILITY_IAM"' 'confirm_changeset = true' \
		'parameter_overrides = "Mode=$(MODE) Architecture=$(ARCH)"' > $@

# Prints the figures of docs/performance.md, apart from those of the acceptance rig.
benchmark: package tools
	$(call compile_linux,$(LAMBDA_TARGET),--bin eks-janitor)
	$(DEV)/python -m tests.benchmark target/lambda
	$(DEV)/python -B tests/acceptance/timing.py $(COMPILED)/$(LAMBDA_TARGET)/release
	cargo test --locked --profile simulation --target-dir $(COMPILED)/check -p janitor-sim --test scenarios -- \
		--include-ignored --nocapture speed:: scale:: fifty_stacks
	cargo test --workspace --locked --tests five_hundred_ingresses -- --ignored --nocapture

$(DEV)/.installed: requirements-dev.txt
$(DEPLOY)/.installed: requirements-deploy.txt
$(DEV)/.installed $(DEPLOY)/.installed:
	test -x $(@D)/pip || python3 -m venv $(dir $(@D))
	$(@D)/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

$(TOOLS)/.installed: requirements-conda.txt
$(RELEASE_TOOLS)/.installed: requirements-conda-release.txt
$(TOOLS)/.installed $(RELEASE_TOOLS)/.installed:
	$(if $(shell command -v $(CONDA)),,$(error $(CONDA) is needed to install $< from conda-forge. \
		Install it, or set CONDA=mamba or CONDA=conda))
	$(CONDA) $(if $(wildcard $(dir $(@D))conda-meta),install,create) --quiet --yes --prefix "$(CURDIR)/$(dir $(@D))" \
		--override-channels --channel conda-forge --file $<
	touch $@
