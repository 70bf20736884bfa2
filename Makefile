# See docs/testing.md.

# Every target that needs no race detector compiles with the same flags, so they share Go's build cache.
export CGO_ENABLED := 0

TESTBED := test/testbed/testbed
REVISION ?= $(shell git rev-parse HEAD 2>/dev/null)
STAMP := -X github.com/berth-ci/berth/internal/version.revision=$(REVISION)
RELEASE := $(shell sed -n 's/^const Release = "\(.*\)"/\1/p' internal/version/version.go)
PLATFORMS ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64
SOURCE_DATE_EPOCH ?= $(or $(shell git log -1 --format=%ct 2>/dev/null),315532800)
CHART ?= $(IMAGE)/chart
BUILD_RELEASE = bin/release build -version $(RELEASE) -revision '$(REVISION)' -time $(SOURCE_DATE_EPOCH) -platforms '$(PLATFORMS)' -image '$(IMAGE)'
PUBLISH = bin/release publish -version $(RELEASE) -image '$(IMAGE)' $(if $(PLAIN_HTTP),-plain-http=$(PLAIN_HTTP))

.PHONY: quick test release-check build lint unit emulators testbed-install testbed-image cross-compile build-race
.PHONY: e2e podman acceptance bench stress upgrade race browser installs cgroup-v2
.PHONY: release publish image dist image-lock release-tool needs-image version
.NOTPARALLEL:

# The tests beside the code. They need only Go and git. `make lint` runs go vet.
# Some packages wait for other processes, so two run on each core.
quick:
	go test -short -vet=off -timeout 3m -p $$((2 * $$(getconf _NPROCESSORS_ONLN))) ./api/... ./cmd/... ./internal/... ./tools/... ./test/formats ./test/layers ./test/simulation
	go test -C tools/release -vet=off -timeout 3m .

# What CI runs. The install comes first because unit tests use some of its programs, such as git-lfs.
test: testbed-install emulators lint unit
	test/suites e2e acceptance

# What is too slow for every change.
release-check: cross-compile build build-race
	test/suites browser upgrade installs race stress
	test/suites cgroup-v2

build:
	go build -ldflags '$(STAMP)' -o bin/ ./cmd/...

# Every file of a release, in dist. IMAGE is optional, and is what the operator's manifests name. See docs/releasing.md.
release: release-tool
	rm -rf dist
	$(BUILD_RELEASE) -folder dist

# Pushes the image and the chart that are in dist.
publish: needs-image release-tool
	$(PUBLISH) -folder dist -chart '$(CHART)'

# Builds and pushes one image for both architectures: make image IMAGE=registry.example.com/berth
image: needs-image release-tool
	$(BUILD_RELEASE) -folder bin/image -only image
	$(PUBLISH) -folder bin/image

dist: release-tool
	rm -rf dist
	$(BUILD_RELEASE) -folder dist -only archives

# Pins the image's packages at their newest versions. It needs apt.
image-lock: release-tool
	bin/release lock

release-tool:
	go build -C tools/release -o $(CURDIR)/bin/release .

needs-image:
	$(if $(IMAGE),,$(error name the image, as in: make $(MAKECMDGOALS) IMAGE=registry.example.com/berth))

version:
	@echo $(RELEASE)

lint:
	test/lint

# The race detector needs cgo. Programs that the tests build do not, and can reuse the cache.
unit: build
	BERTH_BIN=$(CURDIR)/bin/berth CGO_ENABLED=1 go test -race -vet=off -exec 'env CGO_ENABLED=0' ./...
	go test -C tools/release -vet=off .
	BERTH_BIN=$(CURDIR)/bin/berth go test -C test/otlp -vet=off -count=1 .

e2e podman acceptance bench stress upgrade browser installs cgroup-v2: build
	test/suites $@

race: build build-race
	test/suites $@

# It is linked statically, since a manager may copy itself into a container or onto a machine.
build-race:
	CGO_ENABLED=1 go build -race -tags netgo,osusergo -ldflags '$(STAMP) -linkmode external -extldflags -static' -o bin/race/ ./cmd/berth

# The output is thrown away, so it need not be optimised.
cross-compile:
	for platform in $(filter-out linux-amd64,$(PLATFORMS)); do \
		GOOS=$${platform%-*} GOARCH=$${platform#*-} go build -gcflags='all=-N -l -dwarf=false' ./cmd/... || exit; \
	done

emulators:
	test/emulator/install

# Where the test bed cannot start, test/suites reports what is skipped.
testbed-install:
	if $(TESTBED) check; then $(TESTBED) install; fi

# Loads testbed.local/berth:1 into a test bed that is up.
testbed-image: build
	$(TESTBED) image berth --busybox --bin git --bin git-lfs \
		--copy bin/berth:usr/bin/berth --copy bin/berth-agent:usr/bin/berth-agent
