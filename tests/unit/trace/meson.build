# SPDX-License-Identifier: BSD-3-Clause
test('trace', executable('test_trace',
  'model_fabric.c', 'test_icmp.c', 'test_routes.c', 'test_tracer.c',
  dependencies: [lib['fabric'], lib['port'], test_support]), suite: 'unit', timeout: 300)
