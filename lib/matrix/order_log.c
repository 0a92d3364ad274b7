/* SPDX-License-Identifier: BSD-3-Clause */
#include "matrix/order_log.h"

bool
order_log_admit(struct order_log *log, const struct matrix_order *order)
{
	struct logged_run *run = log->runs;

	while (run < log->runs + ORDER_LOG_RUNS && run->id != order->run_id)
		run++;
	if (run == log->runs + ORDER_LOG_RUNS)
		run = &log->runs[log->next++ % ORDER_LOG_RUNS];
	else if (order->number <= run->newest)
		return false;
	*run = (struct logged_run){order->run_id, order->number};
	return true;
}
