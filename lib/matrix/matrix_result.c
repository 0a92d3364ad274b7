/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/phrase.h"
#include "matrix/matrix_state.h"

static const char *
host_state(const struct matrix_host *host, bool running)
{
	if (host->loss != NULL)
		return "ERROR";
	if (host->pairs_done == host->pairs)
		return "COMPLETED";
	return running ? "RUNNING" : "STOPPED";
}

void
matrix_describe_progress(const struct matrix *matrix, bool running, json_t *reply)
{
	const struct matrix_settings *settings = &matrix->settings;
	json_t *hosts = json_array();
	const struct named_value fields[] = {
		{"pattern", json_string(matrix_pattern_names[settings->pattern])},
		{"exchanges", json_integer(settings->exchanges)},
		{"cadence_ns", json_integer(settings->cadence_ns)},
		{"threshold_ns", json_integer(settings->limits.threshold_ns)},
		{"max_loss", json_real(settings->limits.max_loss)},
		{"rounds", json_integer(matrix->plan.rounds)},
		{"pairs", json_integer(matrix->plan.count)},
		{"pairs_done", json_integer(matrix->pairs_done)},
		{"hosts", hosts},
		{0},
	};

	for (uint32_t i = 0; i < matrix->host_count; i++) {
		const struct matrix_host *host = &matrix->hosts[i];

		json_array_append_new(hosts,
				      OBJECT({"node", json_string(host->name)},
					     {"state", json_string(host_state(host, running))},
					     {"pairs", json_integer(host->pairs)},
					     {"pairs_done", json_integer(host->pairs_done)},
					     {"error", json_incref(host->loss)}));
	}
	json_object_update_new(reply, object_of(fields));
}

static json_t *
node_of(const struct matrix *matrix, uint32_t port)
{
	return json_string(matrix->hosts[matrix->seats[port].host].name);
}

void
matrix_describe_ports(const struct matrix *matrix, json_t *reply)
{
	json_t *ports = json_array();

	for (uint32_t i = 0; i < matrix->port_count; i++) {
		json_t *port = OBJECT({"node", node_of(matrix, i)}, {"port", json_null()});

		json_object_update(port, matrix->ports[i].facts);
		json_array_append_new(ports, port);
	}
	json_object_set_new(reply, "ports", ports);
	json_object_set_new(reply, "findings", field_of(matrix->check, "findings"));
}

/* Two rails that each work, and between which nothing has ever passed, are apart by design. */
static bool
are_rails_apart(const struct matrix *matrix, const struct matrix_pair *pair)
{
	uint32_t from = matrix->seats[pair->src].rail, to = matrix->seats[pair->dst].rail;

	return matrix->ports[pair->src].name != NULL && matrix->ports[pair->dst].name != NULL &&
	       matrix->rail_alive[from] && matrix->rail_alive[to] && from != to &&
	       !matrix->rails_joined[from][to];
}

static bool
is_deaf_to_sibling(const struct matrix_port *port, const struct matrix_port *sibling)
{
	return flag_of(port->facts, "drops_own_packets") &&
	       flag_of(sibling->facts, "kernel_has_address");
}

static bool
is_dropped_by_kernel(const struct matrix *matrix, const struct matrix_pair *pair)
{
	const struct matrix_port *src = &matrix->ports[pair->src], *dst = &matrix->ports[pair->dst];

	return matrix->seats[pair->src].host == matrix->seats[pair->dst].host &&
	       (is_deaf_to_sibling(src, dst) || is_deaf_to_sibling(dst, src));
}

bool
matrix_pair_unrouted(const struct matrix *matrix, const struct matrix_pair *pair)
{
	return are_rails_apart(matrix, pair) || is_dropped_by_kernel(matrix, pair);
}

static bool
is_unheard(const struct matrix_cell *cell)
{
	return cell->figures[CELL_SENT] > 0 &&
	       cell->figures[CELL_UNCONFIRMED] == cell->figures[CELL_SENT];
}

static json_t *
cell_reason(const struct matrix *matrix, const struct matrix_pair *pair,
	    const struct matrix_entry *entry)
{
	if (entry->cell.figures[CELL_SENT] > 0 && entry->cell.figures[CELL_COMPLETED] == 0 &&
	    is_dropped_by_kernel(matrix, pair) && !are_rails_apart(matrix, pair))
		return json_string("within a host, udp ports need net.ipv4.conf.all.accept_local=1 "
				   "and an rp_filter other than 1");
	if (is_unheard(&entry->cell))
		return json_string("the peer's daemon stalled, so nothing is known of the path");
	return json_incref(entry->failure);
}

static const char *
cell_state(const struct matrix *matrix, const struct matrix_pair *pair,
	   const struct matrix_entry *entry)
{
	const int64_t *figures = entry->cell.figures;

	if (!entry->done)
		return "unmeasured";
	if (figures[CELL_COMPLETED] == 0 && matrix_pair_unrouted(matrix, pair))
		return "unrouted";
	if (figures[CELL_COMPLETED] == 0)
		return matrix_cell_is_suspect(matrix, entry - matrix->entries) ||
				       is_unheard(&entry->cell)
			       ? "unmeasured"
			       : "dead";
	if (matrix_cell_loss_ratio(&entry->cell) > matrix->settings.limits.max_loss)
		return "lossy";
	if (figures[CELL_STAMPS] == STAMP_NONE)
		return "unmeasured";
	return matrix_cell_is_slow(matrix, &entry->cell) ? "slow" : "ok";
}

size_t
matrix_list_cells(const struct matrix *matrix, size_t cursor, size_t most, json_t *cells)
{
	for (; cursor < matrix->plan.count && most > 0; cursor++, most--) {
		const struct matrix_pair *pair = &matrix->plan.pairs[matrix->listing[cursor]];
		const struct matrix_entry *entry = &matrix->entries[matrix->listing[cursor]];
		json_t *cell = OBJECT(
			{"src", node_of(matrix, pair->src)}, {"dst", node_of(matrix, pair->dst)},
			{"src_port", field_of(matrix->ports[pair->src].facts, "port")},
			{"dst_port", field_of(matrix->ports[pair->dst].facts, "port")},
			{"state", json_string(cell_state(matrix, pair, entry))},
			{"reason", cell_reason(matrix, pair, entry)});

		matrix_cell_describe(&entry->cell, cell);
		json_array_append_new(cells, cell);
	}
	return cursor < matrix->plan.count ? cursor : 0;
}
