#!/bin/sh
# SPDX-License-Identifier: BSD-3-Clause
# Usage: export-headers.sh FOLDER BUILD_DIR 'HEADER...'
#
# Makes two include paths of links, so that "probe/engine.h" is found only where it is allowed.
# BUILD_DIR/private/NAME leads to all of the folder, and BUILD_DIR/public/NAME to the named headers.
set -eu
name=${1##*/}
public=$2/public/$name/$name

mkdir -p "$2/private/$name"
ln -sfn "$1" "$2/private/$name/$name"
rm -rf "$public"
for header in $3; do
	mkdir -p "$(dirname "$public/$header")"
	ln -s "$1/$header" "$public/$header"
done
