# SPDX-License-Identifier: BSD-3-Clause
executable('time_estimate', 'time_estimate.c', dependencies: [lib['estimate'], test_support])
