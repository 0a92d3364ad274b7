# SPDX-License-Identifier: BSD-3-Clause
if dpdk.found()
  executable('count_work', 'count_work.c', 'link.c',
    dependencies: [lib['estimate'], lib['port'], lib['probe']])
  executable('time_cadence', 'time_cadence.c', 'link.c', '../../../app/sonded/dataplane/poller.c',
    dependencies: sonded_deps)
endif
