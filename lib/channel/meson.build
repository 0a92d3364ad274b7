# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'channel.c',
  'contact.c',
  'control_frame.c',
  'curve_hello.c',
  'curve_socket.c',
  'gate.c',
  'gate_sockets.c',
  'listener.c',
  'resolver.c',
  'socket_set.c',
  'validator.c',
  'zmtp.c',
)
headers = [
  'channel.h',
  'control_frame.h',
  'curve_socket.h',
  'gate.h',
  'protocol.h',
  'resolver.h',
]
deps = [lib['base'], lib['fleet'], lib['probe'], sodium, zmq]
