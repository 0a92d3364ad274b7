# SPDX-License-Identifier: BSD-3-Clause
foreach page, program : programs
  custom_target(
    input: page + '.scd', output: page, capture: true, depend_files: 'program_help.py',
    command: [find_program('python3'), '-B', files('make_page.py'), scdoc, '@INPUT@', program],
    install: true, install_dir: get_option('mandir') / 'man' + page.split('.')[1])
endforeach
