/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/dpdk/pmd/poll_gate.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/errors.h"

#define NAP_US 50

int
poll_gate_setup(void)
{
	if (syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) < 0)
		return error_code(errno);
	return 0;
}

void
poll_gate_open(struct poll_gate *gate)
{
	atomic_store_explicit(&gate->open, true, memory_order_release);
}

void
poll_gate_shut(struct poll_gate *gate)
{
	atomic_store(&gate->open, false);
	/* After this, either the poll core sees the gate shut or we see the poll core inside. */
	syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0);
	while (atomic_load_explicit(&gate->inside, memory_order_acquire)) /* poll_gate_leave() */
		usleep(NAP_US);
}
