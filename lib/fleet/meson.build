# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'channel.c',
  'curve_socket.c',
  'doorman.c',
  'election.c',
  'gate.c',
  'gate_sockets.c',
  'graph.c',
  'greeting.c',
  'members.c',
  'plan.c',
  'resolver.c',
  'socket_set.c',
  'zmtp.c',
)
deps = [lib['probe'], sodium, zmq]
