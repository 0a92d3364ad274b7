# SPDX-License-Identifier: BSD-3-Clause
sonded_sources = files(run_command(list_sources, check: true).stdout().split())
sonded_deps = [lib['node'], lib['port'], lib['render'], lib['alloc'], lib['throttle'], systemd]
