# See docs/testing.md.

# Every target that needs no race detector compiles with the same flags, so they share Go's build cache.
export CGO_ENABLED := 0

TESTBED := test/testbed/testbed
REVISION ?= $(shell git rev-parse HEAD 2>/dev/null)
STAMP := -X github.com/berth-ci/berth/internal/version.revision=$(REVISION)
RELEASE := $(shell sed -n 's/^const Release = "\(.*\)"/\1/p' internal/version/version.go)
PLATFORMS ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64

.PHONY: quick test release-check build image dist lint unit emulators testbed-install testbed-image cross-compile build-race
.PHONY: e2e podman acceptance bench stress upgrade race browser
.NOTPARALLEL:

# The tests beside the code. They need only Go and git. `make lint` runs go vet.
# Some packages wait for other processes, so two run on each core.
quick:
	go test -short -vet=off -timeout 3m -p $$((2 * $$(getconf _NPROCESSORS_ONLN))) ./api/... ./cmd/... ./internal/... ./tools/... ./test/formats ./test/layers

# What CI runs. The install comes first because unit tests use some of its programs, such as git-lfs.
test: testbed-install emulators lint unit
	test/suites e2e acceptance

# What is too slow for every change.
release-check: cross-compile build build-race
	test/suites browser upgrade race stress

build:
	go build -ldflags '$(STAMP)' -o bin/ ./cmd/...

# Builds and pushes one image for both architectures: make image IMAGE=registry.example.com/berth
image:
	$(if $(IMAGE),,$(error name the image, as in: make image IMAGE=registry.example.com/berth))
	docker buildx build --platform linux/amd64,linux/arm64 --build-arg REVISION=$(REVISION) --tag $(IMAGE):$(RELEASE) --push .

# Each archive has both Linux agents, since a pool's machines may have either architecture.
dist:
	rm -rf dist
	for arch in amd64 arm64; do \
		GOOS=linux GOARCH=$$arch go build -trimpath -ldflags '-s -w $(STAMP)' -o dist/files/berth-agent-linux-$$arch ./cmd/berth-agent || exit; \
	done
	cp LICENSE deploy/berth.service dist/files/
	for platform in $(PLATFORMS); do \
		GOOS=$${platform%-*} GOARCH=$${platform#*-} go build -trimpath -ldflags '-s -w $(STAMP)' -o dist/files/berth ./cmd/berth && \
		(cd dist/files && tar -czf ../berth-$(RELEASE)-$$platform.tar.gz *) || exit; \
	done
	rm -r dist/files
	cd dist && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) *.tar.gz >SHA256SUMS

lint:
	test/lint

# The race detector needs cgo. Programs that the tests build do not, and can reuse the cache.
unit: build
	BERTH_BIN=$(CURDIR)/bin/berth CGO_ENABLED=1 go test -race -vet=off -exec 'env CGO_ENABLED=0' ./...

e2e podman acceptance bench stress upgrade browser: build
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
