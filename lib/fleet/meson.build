# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'channel.c',
  'curve_socket.c',
  'doorman.c',
  'election.c',
  'graph.c',
  'greeting.c',
  'members.c',
  'plan.c',
  'resolver.c',
  'socket_set.c',
)
deps = [lib['probe'], sodium, zmq]
