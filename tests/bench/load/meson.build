# SPDX-License-Identifier: BSD-3-Clause
executable('time_sampler', 'time_sampler.c', dependencies: fake_nics)
