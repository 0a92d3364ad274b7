# SPDX-License-Identifier: BSD-3-Clause
sources += files(
  'answers.c',
  'arrivals.c',
  'questions.c',
  'reports.c',
  'tracer.c',
)
headers += [
  'trace/arrivals.h',
  'trace/tracer.h',
  'trace/tracer_types.h',
]
