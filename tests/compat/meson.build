# SPDX-License-Identifier: BSD-3-Clause
executable('print_probes', 'print_probes.c', dependencies: lib['probe'])
