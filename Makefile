TOOLS_DIR ?= $(or $(GARDENBOOT_TOOLS),$(CURDIR)/.tools)
PKGS ?= ./...
TESTFLAGS ?= -race -timeout 30m
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64

# bootstrap/shoot and test/interop are modules of their own, so their share of PKGS runs from there.
share = $(strip $(if $(filter ./... ./$(dir $1)...,$(PKGS)),./...) $(patsubst ./$1%,.%,$(filter ./$1%,$(PKGS))))
LIBRARY_PKGS = $(filter-out ./bootstrap/shoot% ./test/interop%,$(PKGS))
SHOOT_PKGS = $(call share,bootstrap/shoot)
INTEROP_PKGS = $(call share,test/interop)

override TOOLS_DIR := $(abspath $(TOOLS_DIR))
export GARDENBOOT_TOOLS := $(TOOLS_DIR)
# The linter finds cached results by file content, but they hold absolute paths. Those of
# another checkout would escape the path rules in .golangci.yml.
export GOLANGCI_LINT_CACHE := $(TOOLS_DIR)/cache/golangci-lint$(CURDIR)

build_landscape = echo "Building the landscape and $1, which takes some minutes the first time" && \
	hack/quietly.sh go build -o "$(TOOLS_DIR)/bin/" ./test/rig/landscape/cmd/landscape $2

.DEFAULT_GOAL := help
.PHONY: help install demo demo-shoot demo-openstack landscape test test-library test-interop test-upstream test-openstack test-vm test-cluster soak bench bench-quick lint check-release pin dist tools

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)
	@echo "Missing programs are installed to $(TOOLS_DIR) (TOOLS_DIR). PKGS narrows test and lint."

install: ## Install the gardenboot tool, as go install does
	go install -C bootstrap/shoot ./cmd/gardenboot

demo: ## Run the example installer against real components on this machine
	@hack/install-tools.sh kubernetes ssh sudo
	@$(call build_landscape,the example installer,./examples/installer)
	@"$(TOOLS_DIR)/bin/landscape" -self-managed -- "$(TOOLS_DIR)/bin/installer" \
		--kubeconfig {kubeconfig} --worker {worker} --ssh-key {ssh-key} --ingress {ingress} \
		--manifests examples/installer/manifests --inventory {inventory}

demo-shoot: ## Boot examples/shoot on Gardener's own controllers, on this machine
	@hack/install-tools.sh kubernetes ssh sudo upstream
	@PATH="$(TOOLS_DIR)/upstream/bin:$(TOOLS_DIR)/kubernetes/bin:$$PATH" lab hack/demo-shoot.sh

demo-openstack: ## Go from an empty directory to a cluster on provider-openstack and a mock cloud, and back
	@hack/install-tools.sh kubernetes ssh sudo upstream openstack
	@PATH="$(TOOLS_DIR)/upstream/bin:$(TOOLS_DIR)/kubernetes/bin:$$PATH" lab -openstack hack/demo-openstack.sh

landscape: ## Keep the demo's landscape up, to try commands against it
	@hack/install-tools.sh kubernetes ssh sudo
	@$(call build_landscape,the gardenboot tool,./examples/gardenboot)
	@"$(TOOLS_DIR)/bin/landscape" -self-managed

test: ## Run the library's tests; go test -short ./... runs the quick ones that need no program
	@hack/install-tools.sh kubernetes ssh sudo dropbear shells userlands shellcheck
	@$(MAKE) --no-print-directory --keep-going --jobs=2 test-library test-interop

# Side by side, since the interop tests mostly wait for Gardener's polling.
test-library:
	$(if $(LIBRARY_PKGS),go test $(TESTFLAGS) $(LIBRARY_PKGS),@:)
test-interop:
	$(if $(INTEROP_PKGS),cd test/interop && go test $(TESTFLAGS) $(INTEROP_PKGS),@:)

test-upstream: ## Test bootstrap/shoot, and the whole job on Gardener's own controllers
	@hack/install-tools.sh kubernetes ssh sudo upstream
	go test $(TESTFLAGS) -tags upstream ./internal/cloud
	cd bootstrap/shoot && go test $(TESTFLAGS) ./...
	cd test/interop && go test $(TESTFLAGS) -tags upstream ./upstream

test-openstack: ## Test the tool on the real provider-openstack, with a mock cloud
	@hack/install-tools.sh kubernetes ssh sudo upstream openstack
	cd test/interop && go test $(TESTFLAGS) -count=1 -tags upstream ./openstack

test-vm: ## Boot, reboot and cut the power of Debian guests under QEMU
	@hack/install-vm.sh
	go test -tags vm -count=1 -timeout 2h -v ./test/vm -ginkgo.timeout=2h -ginkgo.v

test-cluster: ## Make clusters with a real containerd, kubelet and kubeadm on guests under QEMU
	@KUBEBUILDER_ASSETS= hack/install-tools.sh kubernetes # those assets have no kubelet
	@hack/install-vm.sh cluster
	go test -tags vm -count=1 -timeout 3h -v ./test/cluster -ginkgo.timeout=3h -ginkgo.v

soak: ## Run 1,000 operations over a link that is cut and stalled at random (SEED=1)
	@hack/install-tools.sh ssh sudo
	go test $(TESTFLAGS) -count=1 -v ./test/soak -soak.operations=1000 -soak.seed=$(or $(SEED),1)

bench: ## Measure beside Gardener and the stock SSH tools; takes about 25 minutes
	@hack/install-tools.sh kubernetes ssh sudo shells
	go build -C test/interop -o "$(TOOLS_DIR)/bin/" ./bench
	"$(TOOLS_DIR)/bin/bench" -json "$(TOOLS_DIR)/bench.json" $(BENCHFLAGS)

bench-quick: ## The same without the runs that take over 10 s
	@$(MAKE) --no-print-directory bench BENCHFLAGS="-quick $(BENCHFLAGS)"

lint: ## Run shellcheck and golangci-lint, and compare the exported API with the last release
	@hack/install-tools.sh shellcheck lint
	hack/shellcheck.sh
	$(if $(LIBRARY_PKGS),"$(TOOLS_DIR)/lint/bin/golangci-lint" run $(LIBRARY_PKGS))
	$(if $(SHOOT_PKGS),cd bootstrap/shoot && "$(TOOLS_DIR)/lint/bin/golangci-lint" run $(SHOOT_PKGS))
	$(if $(INTEROP_PKGS),cd test/interop && "$(TOOLS_DIR)/lint/bin/golangci-lint" run $(INTEROP_PKGS))
	hack/api.sh

check-release: ## Use the last commit as another module would, and cross-compile it
	@hack/install-tools.sh kubernetes ssh sudo
	hack/check-release.sh

pin: ## Make bootstrap/shoot require the library at the last commit
	@hack/pin.sh

dist: ## Build the tool's archives and their checksums in dist/ (PLATFORMS)
	@hack/dist.sh dist $(PLATFORMS)

tools: ## Install every program that the other targets need
	@hack/install-tools.sh kubernetes ssh sudo dropbear shells userlands upstream openstack shellcheck lint
