# SPDX-License-Identifier: BSD-3-Clause
# Plain programs, because criterion's sandbox cannot start under ThreadSanitizer.
foreach name : ['race_ring', 'race_segment']
  test(name, executable(name, name + '.c', dependencies: [lib['client'], all_headers]),
    suite: 'race', timeout: 300)
endforeach
