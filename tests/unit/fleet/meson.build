# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'test_graph.c',
  'test_member_source.c',
  'test_plan.c',
  'test_questions.c',
  'test_roster.c',
)
