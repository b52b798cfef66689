VERSION := $(shell sed -n 's/^const version = "\(.*\)"/\1/p' internal/cli/help.go)
OUT ?= curfew
PREFIX ?= /usr/local

# This entry point hides the children's GO* environment variables from curfew's runtime.
ENTRY = $(if $(filter amd64 arm64,$(shell go env GOARCH)),-E curfew/internal/goruntime.entry)
# Functions are packed, and not aligned to 32 bytes, which saves 128 KiB.
ALIGNMENT = $(if $(filter amd64,$(shell go env GOARCH)),1,4)
LDFLAGS = -s -w -buildid= -funcalign=$(ALIGNMENT) $(ENTRY)
# These hash the long names of generic instances, and turn off code expansions.
COMPACT = -d=maxshapelen=64,variablemakethreshold=0,noopendefer=1,rangefunccheck=0
# curfew spends its time in the kernel, so inlining only adds size, except where
# it copies logs and in the standard library's small internal packages.
INLINED = curfew/internal/logs bytes unicode/utf8 encoding/binary math/bits internal/... os
GCFLAGS = -gcflags='all=-l $(COMPACT)' $(foreach package,$(INLINED),-gcflags='$(package)=$(COMPACT)')

.PHONY: build install bench dist binaries packages image
build:
	CGO_ENABLED=0 go build -trimpath -buildvcs=false $(GCFLAGS) -ldflags='$(LDFLAGS)' -o '$(OUT)' .

install: build
	packaging/install.sh $(VERSION) '$(OUT)' '$(DESTDIR)$(PREFIX)'

bench:
	go run ./integration/bench $(ROWS)

ARCHES = amd64 arm64 arm ppc64le s390x riscv64
DIST ?= dist
IMAGE ?= curfew:$(VERSION)

dist: packages image
	cd '$(DIST)' && sha256sum curfew-linux-* curfew_*.deb >SHA256SUMS

binaries:
	for arch in $(ARCHES); do \
		GOOS=linux GOARCH=$$arch GOARM=7 $(MAKE) -s build OUT='$(DIST)'/curfew-linux-$$arch || exit; \
	done

packages: binaries
	for arch in $(ARCHES); do packaging/deb.sh $(VERSION) $$arch '$(DIST)' || exit; done

image:
	$(MAKE) -s binaries ARCHES=$$(go env GOHOSTARCH)
	docker build -q -t $(IMAGE) --build-arg ARCH=$$(go env GOHOSTARCH) -f packaging/Dockerfile '$(DIST)'
