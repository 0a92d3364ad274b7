/* SPDX-License-Identifier: BSD-3-Clause */
/* time_matrix HOSTS: prints what a default matrix of that many simulated hosts costs, as JSON. */
#include <stdlib.h>
#include <sys/resource.h>

#include "base/nanotime.h"
#include "base/phrase.h"
#include "matrix/saved_matrix.h"
#include "render/matrix_view.h"
#include "render/table.h"
#include "sim_matrix.h"

/* CPU seconds since the last call. */
static json_t *
lap(void)
{
	static int64_t last_ns;
	int64_t before_ns = last_ns;

	last_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	return json_real((last_ns - before_ns) / 1e9);
}

static json_t *
peak_mib(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return json_integer(usage.ru_maxrss / 1024);
}

int
main(int argc, char **argv)
{
	struct matrix_world world = {argc > 1 ? atoi(argv[1]) : 512, 8, false, FLAW_LOSSY, 1};
	struct matrix *matrix = sim_matrix_create(&world);
	json_t *figures = OBJECT({"plan_s", lap()}), *result;
	struct matrix_run run = sim_matrix_run(&world, matrix);

	json_object_set_new(figures, "rounds_s", lap());
	json_object_set_new(figures, "simulated_s", json_real(run.elapsed_ns / 1e9));
	json_object_set_new(figures, "leader_mib", peak_mib());
	result = sim_matrix_fetch(matrix, run.elapsed_ns);
	matrix_destroy(matrix);
	matrix_add_verdict(result);
	matrix_print(stderr, result, false);
	json_object_set_new(figures, "result_s", lap());
	json_object_set_new(figures, "result_mib", peak_mib());
	json_object_set_new(figures, "pairs", field_of(result, "pairs"));
	json_object_set_new(figures, "faults",
			    json_integer(json_array_size(json_object_get(result, "faults"))));
	reply_print_json(stdout, figures);
	return 0;
}
