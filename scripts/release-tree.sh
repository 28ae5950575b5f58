#!/bin/bash
# release-tree.sh DIR COMMIT: unpacks the source of a released version into DIR.
set -euo pipefail
release=$2
root=$(dirname "$0")/..

if ! git -C "$root" cat-file -e "$release^{commit}"; then
	echo "release-tree.sh: the released commit $release is missing: fetch the full history (git fetch --unshallow)" >&2
	exit 1
fi
mkdir -p "$1"
git -C "$root" archive "$release" | tar -x --no-same-owner --no-same-permissions -C "$1"
