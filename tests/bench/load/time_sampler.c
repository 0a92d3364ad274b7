/* SPDX-License-Identifier: BSD-3-Clause */
/* time_sampler FOLDER SECONDS: what sampling eight fake ConnectX costs, as lines of JSON. */
#include <stdlib.h>

#include "fake_nics.h"

#define STEPS 20

static void
print_costs(const char *pace, struct fake_costs costs)
{
	double elapsed_ns = (double)costs.elapsed_ns;

	printf("{\"pace\": \"%s\", \"rtnl\": %g, \"reading\": %g, \"commands_per_s\": %g}\n", pace,
	       (double)costs.rtnl_ns / elapsed_ns, (double)costs.reading_ns / elapsed_ns,
	       (double)costs.commands * NS_PER_S / elapsed_ns);
}

/* Each change of load meets a calm sampler, as that of the first caller after a pause would. */
static void
print_delays(struct fake_host host)
{
	for (int step = 0; step < STEPS; step++) {
		bool is_busy = step % 2 == 1;
		int64_t delay_ns = 0;

		load_sampler_set_prompt(host.sampler, false);
		fake_host_run(533 * NS_PER_MS);
		fake_host_set_load((struct fake_load){.rdma = is_busy ? 0.93 : 0.1});
		load_sampler_set_prompt(host.sampler, true);
		while (throttle_advice(host.throttle, WORST_RESOURCE).action !=
			       (is_busy ? ACTION_DELAY_LAUNCH : ACTION_NONE) &&
		       delay_ns < 5 * NS_PER_S)
			delay_ns += fake_host_run(NS_PER_MS).elapsed_ns;
		printf("{\"delay_ms\": %g}\n", (double)delay_ns / NS_PER_MS);
	}
}

int
main(int argc, char **argv)
{
	if (argc != 3)
		return 2;

	int64_t span_ns = strtol(argv[2], NULL, 10) * NS_PER_S;
	struct fake_host host = fake_host_start(
		&(struct fake_host_settings){argv[1], FAKE_CONNECTX, 8, 100 * NS_PER_US});

	fake_host_set_load((struct fake_load){.rdma = 0.93});
	fake_host_run(NS_PER_S);
	print_costs("calm", fake_host_run(span_ns));
	load_sampler_set_prompt(host.sampler, true);
	print_costs("prompt", fake_host_run(span_ns));
	print_delays(host);
	return 0;
}
