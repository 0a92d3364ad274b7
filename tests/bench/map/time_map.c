/* SPDX-License-Identifier: BSD-3-Clause */
/* time_map HOSTS TIERS: prints what the map of so many hosts of 8 rails costs, as JSON. */
#include <stdlib.h>
#include <sys/resource.h>

#include "base/nanotime.h"
#include "fabric/map_reply.h"
#include "model_fabric.h"

static double
lap_s(void)
{
	static int64_t last_ns;
	int64_t start_ns = last_ns;

	last_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	return (double)(last_ns - start_ns) / NS_PER_S;
}

int
main(int argc, char **argv)
{
	if (argc != 3)
		return EXIT_BAD_INPUT;

	struct model model = {.hosts = strtoul(argv[1], NULL, 10),
			      .rails = 8,
			      .hosts_per_leaf = 32,
			      .spines = 32};
	g_autoptr(GPtrArray) statuses =
		g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
	struct rusage usage;

	if (strcmp(argv[2], "3") == 0) {
		model.hosts_per_leaf = model.spines = model.cores = 16;
		model.pods = model.hosts / 128;
	}
	model_start(&model);
	for (unsigned int host = 0; host < model.hosts; host++) {
		struct host_routes routes = model_host(&model, host);

		g_ptr_array_add(statuses, host_routes_pack(&routes));
		host_routes_free(&routes);
	}
	lap_s();

	struct map_builder *builder = map_builder_create();

	for (unsigned int host = 0; host < model.hosts; host++) {
		struct host_routes routes = {0};

		if (host_routes_unpack(blob_of(statuses->pdata[host]), &routes))
			map_builder_add(builder, &routes);
		host_routes_free(&routes);
	}

	double unpack_s = lap_s();
	struct fabric_map *map = map_build(builder, NULL, NULL);
	double build_s = lap_s();

	getrusage(RUSAGE_SELF, &usage);

	json_auto_t *reply = map_reply(map);

	printf("{\"unpack_s\": %f, \"build_s\": %f, \"reply_s\": %f, \"peak_mib\": %ld, "
	       "\"routes\": %zu, \"routes_known\": %zu, \"leaves\": %u, \"switches\": %zu, "
	       "\"miswired\": %zu}\n",
	       unpack_s, build_s, lap_s(), usage.ru_maxrss / 1024, map->coverage.routes,
	       map->coverage.routes_known, model.leaves, map->switch_count, map->miswiring_count);
	map_unref(map);
	model_free(&model);
	return reply != NULL ? EXIT_FINE : EXIT_FAILED;
}
