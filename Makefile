# See docs/testing.md.

# Every target but `unit` compiles with the same flags, so they share Go's build cache.
export CGO_ENABLED := 0

TESTBED := test/testbed/testbed
REVISION ?= $(shell git rev-parse HEAD 2>/dev/null)
STAMP := -X github.com/berth-ci/berth/internal/version.revision=$(REVISION)
RELEASE := $(shell sed -n 's/^const Release = "\(.*\)"/\1/p' internal/version/version.go)
PLATFORMS ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64

.PHONY: build image dist bench test lint unit e2e podman acceptance emulators testbed-install testbed-image
.NOTPARALLEL:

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

# The install comes first because unit tests use some of its programs, such as git-lfs.
test: testbed-install emulators lint unit build
	test/suites e2e acceptance

lint:
	test/lint

# The race detector needs cgo. Programs that the tests build do not, and can reuse the cache.
unit:
	CGO_ENABLED=1 go test -race -exec 'env CGO_ENABLED=0' ./...

e2e podman acceptance bench: build
	test/suites $@

emulators:
	test/emulator/install

# Where the test bed cannot start, test/suites reports what is skipped.
testbed-install:
	if $(TESTBED) check; then $(TESTBED) install; fi

# Loads testbed.local/berth:1 into a test bed that is up.
testbed-image: build
	$(TESTBED) image berth --busybox --bin git --bin git-lfs \
		--copy bin/berth:usr/bin/berth --copy bin/berth-agent:usr/bin/berth-agent
