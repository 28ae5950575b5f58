BUILD := .build
VERSION ?= $(shell git describe --tags --dirty 2>/dev/null | sed 's/^v//' | grep . || echo 0.1.0)

# go-nvml wraps deprecated functions too.
export CGO_CFLAGS ?= -O2 -g -Wno-deprecated-declarations
# go-nvml leaves NVML's functions unbound until first use, so a compiler that defaults to -z now would break it.
LDFLAGS := -X main.version=$(VERSION) -extldflags=-Wl,-z,lazy

.PHONY: build fake demo test test-cluster lint clean

build:
	go build -trimpath -ldflags '$(LDFLAGS)' -o $(BUILD)/gpusensor ./cmd/gpusensor

fake:
	scripts/fake-nvml.sh $(BUILD)/fake

demo: build fake
	@scripts/demo.sh $(BUILD)/gpusensor

test:
	go test -race -count=1 -timeout 10m ./...

clean:
	rm -rf $(BUILD)
