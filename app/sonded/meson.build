# SPDX-License-Identifier: BSD-3-Clause
sonded_sources = files(
  'control/clock_io.c',
  'control/config.c',
  'control/config_check.c',
  'control/daemon.c',
  'control/events.c',
  'control/journal_io.c',
  'control/key_files.c',
  'control/listing.c',
  'control/loop_worker.c',
  'control/privileges.c',
  'control/setup.c',
  'control/source_io.c',
  'control/stop_signals.c',
  'control/state_file.c',
  'control/wall_sampler.c',
  'control/wiring.c',
  'dataplane/core_watch.c',
  'dataplane/cores.c',
  'dataplane/poller.c',
  'dataplane/port_search.c',
  'dataplane/ports.c',
  'dataplane/ports_describe.c',
  'dataplane/sessions.c',
  'main.c',
  'services/chrony_feed.c',
  'services/discovery.c',
  'services/journal_service.c',
  'services/key_reload.c',
  'services/metrics.c',
  'services/metrics_text.c',
  'services/query.c',
  'services/quorum_service.c',
  'services/query_socket.c',
  'services/reload.c',
  'services/remote.c',
  'services/route_service.c',
  'services/service.c',
  'services/supervisor.c',
  'services/telemetry.c',
  'services/zmq_service.c',
)
subdir('services/health')
subdir('services/map')
subdir('services/matrix')
subdir('services/overview')
subdir('services/scheduler')
sonded_deps = [
  lib['base'], lib['channel'], lib['check'], lib['client'], lib['diagnose'], lib['estimate'],
  lib['fabric'], lib['fleet'], lib['host'], lib['journal'], lib['matrix'], lib['node'],
  lib['overview'], lib['port'], lib['probe'], lib['recording'], lib['render'], lib['sched'],
  systemd, app_headers,
]
