# See docs/testing.md.

# Every target but `unit` compiles with the same flags, so they share Go's build cache.
export CGO_ENABLED := 0

TESTBED := test/testbed/testbed
REVISION ?= $(shell git rev-parse HEAD 2>/dev/null)

.PHONY: build test lint unit e2e acceptance testbed-install testbed-image
.NOTPARALLEL:

build:
	go build -ldflags '-X github.com/berth-ci/berth/internal/version.revision=$(REVISION)' -o bin/ ./cmd/...

# The install comes first because unit tests use some of its programs, such as git-lfs.
test: testbed-install lint unit build
	test/suites e2e acceptance

lint:
	test/lint

# The race detector needs cgo. Programs that the tests build do not, and can reuse the cache.
unit:
	CGO_ENABLED=1 go test -race -exec 'env CGO_ENABLED=0' ./...

e2e acceptance: build
	test/suites $@

# Where the test bed cannot start, test/suites reports what is skipped.
testbed-install:
	if $(TESTBED) check; then $(TESTBED) install; fi

# Loads testbed.local/berth:1 into a test bed that is up.
testbed-image: build
	$(TESTBED) image berth --busybox --bin git --bin git-lfs \
		--copy bin/berth:usr/bin/berth --copy bin/berth-agent:usr/bin/berth-agent
