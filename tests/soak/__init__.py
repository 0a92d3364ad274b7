# SPDX-License-Identifier: BSD-3-Clause
"""Sixteen real daemons under random faults. test_soak.py says how to run it."""
