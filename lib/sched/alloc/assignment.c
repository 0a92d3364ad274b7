/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Successive shortest paths: each new channel takes the cheapest way from its GPU to a NIC with
 * room, which may move channels of other GPUs along the way. Potentials keep the arcs' costs from
 * going negative, so Dijkstra's search applies and can stop at the sink.
 */
#include "sched/alloc/assignment.h"

#include <assert.h>

#include "host/topology.h"

#define VERTICES_MAX (TOPOLOGY_GPUS_MAX + TOPOLOGY_NICS_MAX + 1)
#define UNREACHED ((assignment_cost)1 << 126)

/* The vertices are the sink, the GPUs and then the NICs. The sink comes first to win ties. */
#define SINK 0
#define FIRST_GPU 1

struct search {
	struct assignment *problem;
	size_t first_nic, vertex_count;
	assignment_cost potential[VERTICES_MAX];
	assignment_cost distance[VERTICES_MAX];
	size_t previous[VERTICES_MAX];
	bool settled[VERTICES_MAX];
};

static struct assignment_pair *
pair_of(const struct search *search, size_t gpu, size_t nic)
{
	const struct assignment *problem = search->problem;

	return &problem->pairs[(gpu - FIRST_GPU) * problem->nic_count + nic - search->first_nic];
}

static inline bool
relax(struct search *search, size_t from, size_t to, assignment_cost cost)
{
	assignment_cost distance =
		search->distance[from] + cost + search->potential[from] - search->potential[to];

	if (distance >= search->distance[to] || distance >= search->distance[SINK])
		return false;
	search->distance[to] = distance;
	search->previous[to] = from;
	return true;
}

/*
 * Relaxes the arcs from a GPU to its NICs, and those out of each NIC that came nearer. So the
 * search need not settle NICs, and picks the nearest vertex among the GPUs alone.
 */
static void
leave_gpu(struct search *search, size_t gpu)
{
	const assignment_cost *distance = search->distance;
	size_t reached[TOPOLOGY_NICS_MAX], count = 0;

	/* No arc is shorter than zero, so nothing that is as far as the sink leads anywhere. */
	for (size_t nic = search->first_nic;
	     nic < search->vertex_count && distance[gpu] < distance[SINK]; nic++) {
		const struct assignment_pair *pair = pair_of(search, gpu, nic);
		const struct assignment_nic *load = &search->problem->nics[nic - search->first_nic];

		if (!pair->allowed || !relax(search, gpu, nic, pair->cost))
			continue;
		reached[count++] = nic;
		if (load->channels < load->room)
			relax(search, nic, SINK, load->cost);
	}

	/* Another GPU may give up a channel on one of these NICs. */
	for (size_t i = 0; i < count; i++) {
		size_t nic = reached[i];

		if (distance[nic] >= distance[SINK])
			continue;
		for (size_t other = FIRST_GPU; other < search->first_nic; other++) {
			const struct assignment_pair *pair = pair_of(search, other, nic);

			if (pair->channels > 0 && !search->settled[other])
				relax(search, nic, other, search->problem->pair_step - pair->cost);
		}
	}
}

static bool
find_path(struct search *search, size_t gpu)
{
	for (size_t v = 0; v < search->vertex_count; v++) {
		search->distance[v] = v == gpu ? 0 : UNREACHED;
		search->settled[v] = false;
	}
	for (size_t nearest = gpu; nearest != SINK;) {
		search->settled[nearest] = true;
		leave_gpu(search, nearest);
		nearest = SINK;
		for (size_t v = FIRST_GPU; v < search->first_nic; v++)
			if (!search->settled[v] && search->distance[v] < search->distance[nearest])
				nearest = v;
	}
	if (search->distance[SINK] < UNREACHED)
		return true;

	/* The GPUs that a failed search has settled fill all their NICs by themselves. */
	for (size_t v = FIRST_GPU; v < search->first_nic; v++)
		search->problem->short_gpus |= (uint64_t)search->settled[v] << (v - FIRST_GPU);
	return false;
}

static void
take_path(struct search *search, size_t gpu)
{
	const struct assignment *problem = search->problem;
	struct assignment_nic *load = &problem->nics[search->previous[SINK] - search->first_nic];

	load->channels++;
	load->cost += problem->nic_step;
	for (size_t to = search->previous[SINK]; to != gpu; to = search->previous[to]) {
		bool gains = to >= search->first_nic;
		struct assignment_pair *pair = gains ? pair_of(search, search->previous[to], to)
						     : pair_of(search, to, search->previous[to]);

		pair->channels += gains ? 1 : -1;
		pair->cost += gains ? problem->pair_step : -problem->pair_step;
	}
	for (size_t v = FIRST_GPU; v < search->vertex_count; v++)
		if (search->distance[v] < search->distance[SINK])
			search->potential[v] += search->distance[v] - search->distance[SINK];
}

bool
assignment_solve(struct assignment *problem)
{
	struct search search = {
		.problem = problem,
		.first_nic = FIRST_GPU + problem->gpu_count,
		.vertex_count = FIRST_GPU + problem->gpu_count + problem->nic_count,
	};

	assert(problem->gpu_count <= TOPOLOGY_GPUS_MAX && problem->nic_count <= TOPOLOGY_NICS_MAX);
	for (int channel = 0; channel < problem->channels_per_gpu; channel++) {
		for (size_t gpu = FIRST_GPU; gpu < search.first_nic; gpu++) {
			if (!find_path(&search, gpu))
				return false;
			take_path(&search, gpu);
		}
	}
	return true;
}
