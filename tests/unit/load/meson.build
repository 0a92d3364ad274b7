# SPDX-License-Identifier: BSD-3-Clause
wrapped = []
foreach call : ['clock_gettime', 'ioctl', 'open64', 'ppoll', 'pread64']
  wrapped += '-Wl,--wrap=' + call
endforeach
fake_nics = declare_dependency(sources: files('fake_nics.c'), include_directories: '.',
  link_args: wrapped, dependencies: [lib['sched'], all_headers])

test('load', executable('test_load', 'test_load_sampler.c', dependencies: [fake_nics, test_support]),
  suite: 'unit', timeout: 300)
