#!/bin/bash
# release-tree.sh DIR: unpacks the source of the released version into DIR.
set -euo pipefail
release=38bc4d473161aa96aacbc3bec4e243a8886282b0
root=$(dirname "$0")/..

if ! git -C "$root" cat-file -e "$release^{commit}"; then
	echo "release-tree.sh: the released commit $release is missing: fetch the full history (git fetch --unshallow)" >&2
	exit 1
fi
mkdir -p "$1"
git -C "$root" archive "$release" | tar -x --no-same-owner --no-same-permissions -C "$1"
