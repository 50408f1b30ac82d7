# Needs Rust, a C compiler, Python 3.11 or later, and for `test` Node.js 20.19 or later. The rest is installed in .venv.

DEV := .venv/bin
DEPLOY := .venv/deploy/bin
CONFIG := infra/samconfig.toml
SAVED_ARCH := $(if $(shell grep -s 'Architecture=[^ ]*arm64' $(CONFIG)),arm64,x86_64)
ARCH ?= $(SAVED_ARCH)

export SAM_CLI_TELEMETRY := 0

.PHONY: test test-rust test-infra package deploy benchmark

test: test-rust test-infra

test-rust test-infra benchmark: export AWS_EC2_METADATA_DISABLED := true

test-rust: $(DEV)/.installed
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- --deny warnings
	cargo test --workspace --locked

test-infra: $(DEV)/.installed $(DEPLOY)/.installed
	$(DEV)/ruff check infra tests
	$(DEV)/ruff format --check infra tests
	$(DEV)/mypy
	$(DEV)/cfn-lint --include-checks I --template infra/template.yaml infra/smoke/template.yaml
	$(DEPLOY)/sam validate --lint --template infra/template.yaml --region eu-west-1
	$(DEV)/python -m pytest --quiet infra/tests
	cd infra/cdk && npm ci --no-audit --no-fund && npm test

# Leaves target/lambda/<name>/bootstrap for SAM, and target/lambda/<name>.zip for a release.
package: $(DEPLOY)/.installed
	$(if $(filter-out x86_64 arm64,$(ARCH)),$(error ARCH must be x86_64 or arm64, not $(ARCH)))
	PATH="$(CURDIR)/$(DEPLOY):$$PATH" cargo lambda build --release --locked --bin intake --bin sweeper \
		--lambda-dir target/lambda $(if $(filter arm64,$(ARCH)),--arm64,--x86-64)
	for name in intake sweeper; do \
		$(DEPLOY)/python -m zipfile --create target/lambda/$$name.zip target/lambda/$$name/bootstrap || exit; \
	done

# Later runs pass no parameter, because one override would make SAM ignore all the saved ones.
deploy: package
ifeq ($(wildcard $(CONFIG)),)
	$(DEPLOY)/sam deploy --guided --template infra/template.yaml \
		--stack-name eks-janitor --capabilities CAPABILITY_IAM --parameter-overrides Architecture=$(ARCH)
else
	$(if $(filter-out $(SAVED_ARCH),$(ARCH)),$(error $(CONFIG) says $(SAVED_ARCH): change Architecture there))
	$(DEPLOY)/sam deploy --template infra/template.yaml
endif

benchmark: package $(DEV)/.installed
	$(DEV)/python -m tests.benchmark target/lambda

$(DEV)/.installed: requirements-dev.txt
$(DEPLOY)/.installed: requirements-deploy.txt
$(DEV)/.installed $(DEPLOY)/.installed:
	python3 -m venv $(dir $(@D))
	$(@D)/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@
