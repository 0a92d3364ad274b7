# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'election.c',
  'graph.c',
  'greeting.c',
  'member_list.c',
  'members.c',
  'plan.c',
  'questions.c',
)
headers = [
  'election.h',
  'graph.h',
  'greeting.h',
  'member_list.h',
  'members.h',
  'plan.h',
  'questions.h',
]
deps = [lib['base'], lib['probe'], sodium]
