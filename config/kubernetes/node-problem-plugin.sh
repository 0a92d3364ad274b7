#!/bin/sh
# SPDX-License-Identifier: BSD-3-Clause
# `sonde health` from a copy of the image's /usr, inside another image that lacks Sonde's libraries.
usr=${0%/bin/*}
exec "$usr/lib/ld.so" --library-path "$usr/lib" "$usr/bin/sonde" health "$@"
