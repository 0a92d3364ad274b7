#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# For the Containerfile: fills an empty root with Sonde, a shell, and just the libraries that they load.
set -euo pipefail
installed=$1 image=$2
here=$(dirname "$0")

mkdir -p "$image"/{etc,usr/{bin,lib,share/{,doc/}sonde}}
cd "$image"
ln -s usr/bin bin
ln -s usr/lib lib
ln -s usr/lib lib64
cp -a "$installed"/usr/bin/* /bin/busybox "$here/node-problem-plugin.sh" usr/bin
cp -a "$installed"/usr/lib/libsonde.so.* usr/lib
cp "$here/../../LICENSE" usr/share/doc/sonde
cp "$here/node-problem-detector.json" usr/share/sonde
for tool in $(busybox --list); do
	[[ -e usr/bin/$tool ]] || ln -s busybox "usr/bin/$tool"
done
printf '%s\n' root:x:0:0::/:/bin/sh sonde:x:65532:65532::/:/bin/sh >etc/passwd
printf '%s\n' root:x:0: sonde:x:65532: >etc/group

# libibverbs loads its drivers by name, so ldd does not show them.
drivers=(/usr/lib/*/libibverbs/*.so)
cp -rL --parents /etc/libibverbs.d "${drivers[@]}" .
mapfile -t libraries < <(ldd usr/bin/{sonde,sonded,busybox} "${drivers[@]}" |
	grep -oP '/\S+(?= \(0x)' | sort -u)
cp -L "${libraries[@]}" usr/lib
(cd usr/lib && ln -s ld-linux* ld.so)

for package in busybox ibverbs-providers $(dpkg -S "${libraries[@]/#*\//*/}" | grep -oP '^[^ :]+(?=:)'); do
	cp -L --parents "/usr/share/doc/$package/copyright" .
done
