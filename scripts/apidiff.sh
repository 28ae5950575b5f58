#!/bin/bash
# apidiff.sh TOOLS: fails if an exported name of the public packages has changed incompatibly since the release.
set -euo pipefail
apidiff=$(readlink -f "$1")/bin/apidiff
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
scripts/release-tree.sh "$work/tree"

status=0
for package in sensor nvmlx format; do
	(cd "$work/tree" && timeout 600 "$apidiff" -w "$work/$package" "./$package")
	# apidiff exits 0 whatever it finds.
	changes=$(timeout 600 "$apidiff" -incompatible "$work/$package" "./$package")
	if [[ $changes ]]; then
		printf '%s has incompatible changes since the release:\n%s\n' "$package" "$changes" >&2
		status=1
	fi
done
exit $status
