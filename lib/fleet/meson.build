# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'election.c',
  'graph.c',
  'greeting.c',
  'members.c',
  'plan.c',
  'questions.c',
)
headers = [
  'election.h',
  'graph.h',
  'greeting.h',
  'members.h',
  'plan.h',
  'questions.h',
]
deps = [lib['base'], lib['probe'], sodium]
