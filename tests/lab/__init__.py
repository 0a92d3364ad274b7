# SPDX-License-Identifier: BSD-3-Clause
"""What system tests and benchmarks share: programs, deadlines, namespaces and daemons."""
