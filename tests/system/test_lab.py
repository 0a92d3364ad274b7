# SPDX-License-Identifier: BSD-3-Clause
"""What tests that run side by side rely on."""

from lab.daemon import free_ports


def test_a_port_that_is_not_yet_bound_is_not_given_again():
    assert len({free_ports(1)[0] for _ in range(600)}) == 600
