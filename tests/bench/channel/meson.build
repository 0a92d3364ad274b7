# SPDX-License-Identifier: BSD-3-Clause
executable('load_channel', 'load_channel.c', dependencies: [lib['channel'], all_headers])
