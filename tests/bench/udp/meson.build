# SPDX-License-Identifier: BSD-3-Clause
executable('bare_exchanges', 'bare_exchanges.c', dependencies: all_headers)
