# SPDX-License-Identifier: BSD-3-Clause
paths = {'bindir': get_option('prefix') / get_option('bindir')}
shared = get_option('datadir') / 'sonde'

install_subdir('examples', install_dir: shared)
install_subdir('monitoring', install_dir: shared)

configure_file(input: 'systemd/sonded.service.in', output: '@BASENAME@', configuration: paths,
  install_dir: 'lib/systemd/system')
install_data('systemd/sonde.conf', install_dir: 'lib/sysusers.d')
install_data('udev/60-sonde-ptp.rules', install_dir: 'lib/udev/rules.d')

foreach script : ['epilog', 'health-check', 'job', 'prolog']
  configure_file(input: 'slurm' / script + '.sh', output: '@PLAINNAME@', configuration: paths,
    install_dir: shared / 'slurm')
endforeach
install_data('slurm/task-prolog.sh', install_dir: shared / 'slurm')
configure_file(input: 'slurm/enroot.fstab', output: '@PLAINNAME@',
  configuration: {'shared': get_option('prefix') / shared}, install_dir: shared / 'slurm')

completions = get_option('datadir') / 'bash-completion/completions'
install_data('completion/sonde.sh', rename: 'sonde', install_dir: completions)
foreach program : dpdk.found() ? ['sonded', 'sonde-pktgen'] : ['sonded']
  install_symlink(program, pointing_to: 'sonde', install_dir: completions)
endforeach

# A wheel, since pip can install one offline and from a folder that it cannot write to.
if python.found()
  package = meson.project_source_root() / 'lib/client/python'
  custom_target(
    output: 'sonde-@0@-py3-none-any.whl'.format(meson.project_version()),
    depfile: 'wheel.d',
    command: [python, files('make_wheel.py'), package, '@OUTPUT@', '@DEPFILE@'],
    install: true, install_dir: shared / 'python')
endif
