#!/bin/bash
# stage.sh NATIVE_BINARY DIR: lays out all that is installed beside the binary, in DIR/share.
set -euo pipefail
umask 022
native=$(readlink -f "$1")
share=$(readlink -m "$2")/share
cd "$(dirname "$0")/.."

mkdir -p "$share"/{man/man1,bash-completion/completions,zsh/site-functions,fish/vendor_completions.d}
go run -tags manual -ldflags=-extldflags=-Wl,-z,lazy ./cmd/gpusensor "$share/man/man1"
"$native" completion bash >"$share/bash-completion/completions/gpusensor"
"$native" completion zsh >"$share/zsh/site-functions/_gpusensor"
"$native" completion fish >"$share/fish/vendor_completions.d/gpusensor.fish"
# Not in /etc, where it would hide a cell's own settings file.
install -D -m 644 -t "$share/gpusensor" scripts/package/gpusensor.{toml,sh,csh} scripts/package/{alerts.yml,grafana.json}
install -m 755 scripts/verify-gpu "$share/gpusensor"
install -D -m 644 -t "$share/gpusensor/verify" scripts/verify/*.py
install -D -m 644 -t "$share/doc/gpusensor" LICENSE README.md
install -D -m 644 -t "$share/doc/gpusensor/docs" docs/*.{md,png}
install -D -m 644 -t "$share/doc/gpusensor/docs/reference" docs/reference/*.md
