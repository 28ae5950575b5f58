PREFIX ?= /usr/local
VERSION ?= 0.3.0
BUILD := .build
# Schedulers, linters and cross-compilers go here. Test users must be able to read it.
export TOOLS ?= /var/cache/gpusensor-tools

# go-nvml wraps deprecated functions too.
export CGO_CFLAGS ?= -O2 -g -Wno-deprecated-declarations
# go-nvml leaves NVML's functions unbound until first use, so a compiler that defaults to -z now would break it.
GO_LDFLAGS := -X gpusensor/cmd/internal/config.version=$(VERSION) -extldflags=-Wl,-z,lazy
TAGS := cluster,ocs,bench,manual,site
# The SGE_ROOT of an installed Grid Engine, for the cell tests. Without it they use Debian's.
export GE_ROOT ?=
OCS_TAG = $(if $(GE_ROOT),$(shell grep -qs usage_patterns '$(GE_ROOT)'/bin/*/sge_qmaster && echo ,ocs))
FUZZ_TIME ?= 20s

.PHONY: build fake demo install test test-cluster test-site stress test-release lint fuzz bench bench-cell soak dist clean

build:
	go build -ldflags '$(GO_LDFLAGS)' -o $(BUILD)/gpusensor ./cmd/gpusensor

fake:
	scripts/fake-nvml.sh $(BUILD)/fake

demo: build fake
	@scripts/demo.sh $(BUILD)/gpusensor

install: build
	install -D -m 755 $(BUILD)/gpusensor '$(DESTDIR)$(PREFIX)/bin/gpusensor'
	scripts/stage.sh $(BUILD)/gpusensor '$(DESTDIR)$(PREFIX)'

test:
	go test -race -count=1 -parallel 4 -timeout 10m ./...

test-cluster:
	scripts/install-tools.sh $(TOOLS) gridengine jobs mpich condor monitoring browser
	go test -tags cluster$(OCS_TAG) -count=1 -parallel 8 -timeout 16m ./cmd/internal/test/cell

test-site:
	scripts/install-tools.sh $(TOOLS) vm
	go test -tags site -count=1 -v -timeout 30m ./cmd/internal/test/site

stress:
	scripts/install-tools.sh $(TOOLS) gridengine
	go test -tags cluster -count=1 -v -timeout 60m -run TestMixedLoad ./cmd/internal/test/cell -jobs 10000

test-release: dist fake
	scripts/install-tools.sh $(TOOLS) nvidia inspect
	scripts/test-release.sh $(TOOLS) $(BUILD)/dist

lint:
	scripts/install-tools.sh $(TOOLS) lint
	go vet -tags $(TAGS) ./...
	$(TOOLS)/linter/bin/golangci-lint run --build-tags $(TAGS)
	shellcheck .ci/run scripts/*.sh scripts/package/*.sh cmd/internal/plan/*.sh testdata/fakecell/qconf testdata/fakecell/qstat

fuzz:
	set -e; grep -r --include='*_test.go' -o '^func Fuzz[A-Za-z]*' . | while IFS=': ' read -r file _ name; do \
		go test -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZ_TIME) "$$(dirname $$file)"; done

bench: bench-cell
	scripts/install-tools.sh $(TOOLS) gridengine
	go test -run '^$$' -bench . ./cmd/internal/cluster ./cmd/internal/sge/spool
	go test -tags bench -run '^$$' -bench . -benchtime 1x -timeout 30m ./cmd/internal/test/bench $(BENCH)

# The cells are mostly idle, so a benchmark runs several at once.
bench-cell:
	scripts/install-tools.sh $(TOOLS) gridengine slurm
	go test -tags cluster,bench -run '^TestBench' -count=1 -v -parallel 8 -timeout 45m ./cmd/internal/test/cell $(BENCH_CELL)

# It mounts a full file system over run_dir.
soak:
	unshare --mount go test -tags bench -run Soak -count=1 -v -timeout 30m ./cmd/internal/test/bench $(SOAK)

dist: build
	scripts/install-tools.sh $(TOOLS) release
	scripts/dist.sh $(TOOLS) $(VERSION) $(BUILD)/gpusensor $(BUILD)/dist

clean:
	rm -rf $(BUILD)
