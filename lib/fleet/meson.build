# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'election.c',
  'graph.c',
  'greeting.c',
  'member_list.c',
  'member_source.c',
  'members.c',
  'own_entry.c',
  'plan.c',
  'questions.c',
)
headers = [
  'election.h',
  'graph.h',
  'greeting.h',
  'member_list.h',
  'member_source.h',
  'members.h',
  'own_entry.h',
  'plan.h',
  'questions.h',
]
deps = [lib['base'], lib['probe'], sodium]
