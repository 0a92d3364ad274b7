# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'align.c',
  'align_output.c',
  'align_plan.c',
  'align_summary.c',
  'breakpoint.c',
  'clock_history.c',
  'clock_breakpoints.c',
  'collectives.c',
  'event_writer.c',
  'export_xla.c',
  'json_scan.c',
  'output_set.c',
  'side_note.c',
  'stamping.c',
  'time_map.c',
  'timescale_tree.c',
  'trace_list.c',
  'trace_node.c',
  'trace_reader.c',
  'track_table.c',
  'xplane.c',
)
headers = [
  'align.h',
  'align_settings.h',
  'align_summary.h',
  'export_xla.h',
  'json_scan.h',
  'output_set.h',
  'trace_reader.h',
]
deps = [lib['base'], lib['journal'], lib['record'], sodium]
