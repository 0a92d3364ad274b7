# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'channel.c',
  'curve_socket.c',
  'validator.c',
  'gate.c',
  'gate_sockets.c',
  'resolver.c',
  'socket_set.c',
  'zmtp.c',
)
headers = [
  'channel.h',
  'curve_socket.h',
  'gate.h',
]
deps = [lib['base'], lib['fleet'], lib['probe'], sodium, zmq]
