/* SPDX-License-Identifier: BSD-3-Clause */
#include "model_fabric.h"

#include "base/vector.h"
#include <criterion/criterion.h>

#define OWN_BURST 6 /* XRLIM_BURST_FACTOR, at one a second */
#define GLOBAL_BURST 50
#define PEER_UDP_PORT 7000
#define TOLD_AFTER_NS NS_PER_S

static struct ip_address
ip(uint8_t port, uint8_t net, uint8_t host)
{
	return ip_from_v4((uint8_t[]){10, port, net, host});
}

static uint64_t
flow_hash(const struct model *model, unsigned int port, unsigned int peer, unsigned int path)
{
	struct seeded mixer = {model->salt +
			       ((port * 256 + peer) * 256 + path) * UINT64_C(1000003)};

	return seeded_next(&mixer);
}

/* As without resilient hashing, a drained spine moves other spines' flows too. */
unsigned int
model_spine(const struct model *model, unsigned int port, unsigned int peer, unsigned int path)
{
	unsigned int live[MODEL_ROUTERS_MAX] = {0}, count = 0;

	for (unsigned int spine = 0; spine < model->spines; spine++)
		if (!(model->drained_spines >> spine & 1))
			live[count++] = spine;
	return live[(flow_hash(model, port, peer, path) & 0xffff) * count >> 16];
}

static unsigned int
length_of(const struct model *model, unsigned int peer)
{
	return peer % model->leaves == model->first_leaf ? 1 : 3;
}

static struct ip_address
hop_address(const struct model *model, unsigned int port, unsigned int peer, unsigned int path,
	    unsigned int spine, unsigned int depth)
{
	unsigned int gateway = model->two_gateways && flow_hash(model, port, peer, path) >> 32 & 1;

	if (depth == 0)
		return ip(port, 200 + gateway, 1 + model->first_leaf);
	if (depth == 1)
		return ip(port, 100 + (model->from_loopback ? 0 : model->first_leaf), 2 * spine);
	return ip(port, 100 + peer % model->leaves, model->from_loopback ? 255 : 2 * spine + 1);
}

static bool
has_token(struct bucket *bucket, double per_s, double burst, int64_t now_ns)
{
	bucket->tokens = MIN(burst, bucket->tokens + per_s * (now_ns - bucket->filled_ns) / 1e9);
	bucket->filled_ns = now_ns;
	return bucket->tokens >= 1;
}

struct trace_reply
model_reply(const struct trace_question *question, struct ip_address router)
{
	return (struct trace_reply){question->port,
				    router,
				    ip(question->port, 0, GPOINTER_TO_UINT(question->handle)),
				    PEER_UDP_PORT,
				    question->path,
				    question->token};
}

static void
carry(void *context, const struct trace_question *question)
{
	struct model *model = context;
	unsigned int peer = GPOINTER_TO_UINT(question->handle) - 1, depth = question->hop_limit - 1;
	unsigned int spine = model->sprays
				     ? seeded_below(&model->random, model->spines)
				     : model_spine(model, question->port, peer, question->path);
	unsigned int numbers[] = {model->first_leaf, model->leaves + spine, peer % model->leaves};

	model->last_question = *question;
	model->sent_by_tick[0]++;
	model->first_hop_questions += depth == 0;
	if (depth > 0 && length_of(model, peer) > 1 && model->dead_spines >> spine & 1)
		return;
	if (depth >= length_of(model, peer)) {
		model->arrived++;
		return;
	}

	struct model_router *router = &model->routers[question->port][numbers[depth]];
	struct trace_reply reply = model_reply(
		question, hop_address(model, question->port, peer, question->path, spine, depth));

	if (model->all_silent || (depth == 1 && model->silent_spines >> spine & 1) ||
	    !has_token(&router->global, model->global_per_s ?: 1000,
		       model->global_per_s > 0 ? 1 : GLOBAL_BURST, model->now_ns) ||
	    !has_token(&router->own, 1, OWN_BURST, model->now_ns))
		return;
	router->global.tokens--;
	router->own.tokens--;
	if (model->short_quotes)
		reply.token = 0;
	g_array_append_val(model->replies, reply);
}

static void
keep_record(void *context, json_t *record)
{
	json_array_append_new(((struct model *)context)->records, record);
}

static void
keep_status(void *context, GBytes *packed)
{
	struct model *model = context;

	host_routes_free(&model->status);
	cr_assert(host_routes_unpack(blob_of(packed), &model->status));
	model->published++;
	model->published_bytes += g_bytes_get_size(packed);
	g_bytes_unref(packed);
}

struct model
model_dozen(const char *name, uint64_t seed)
{
	struct model model = {.ports = 1,
			      .peers = 11,
			      .leaves = 4,
			      .spines = 4,
			      .rate_per_s = 100,
			      .random = seeded_start(name, seed),
			      .now_ns = 1000 * NS_PER_S,
			      .replies = g_array_new(false, false, sizeof(struct trace_reply)),
			      .records = json_array()};

	model.salt = seeded_next(&model.random);
	return model;
}

void
model_free(struct model *model)
{
	tracer_destroy(model->tracer);
	g_array_unref(model->replies);
	json_decref(model->records);
	host_routes_free(&model->status);
}

struct trace_peer *
model_peer(struct model *model, unsigned int port, unsigned int peer)
{
	g_autofree char *name = g_strdup_printf("n%u", peer);

	return tracer_keep_peer(model->tracer,
				&(struct trace_target){port, name, "udp:eth1",
						       ip(port, 0, peer + 1), PEER_UDP_PORT,
						       GUINT_TO_POINTER(peer + 1)},
				model->now_ns);
}

static void
tend_port(struct model *model, unsigned int number)
{
	struct trace_port port = {.address = ip(number, 1, 1),
				  .must_not_arrive = model->must_not_arrive,
				  .path_count = MODEL_PATHS};
	bool tells = !model->peers_mute && model->now_ns >= 1000 * NS_PER_S + TOLD_AFTER_NS;

	snprintf(port.name, sizeof(port.name), "udp:eth%u", number + 1);
	for (unsigned int path = 0; path < MODEL_PATHS; path++)
		port.udp_ports[path] = 40000 + path;
	tracer_set_port(model->tracer, number, &port);
	for (unsigned int i = 0; i < model->peers && !model->peers_gone; i++) {
		struct trace_peer *peer = model_peer(model, number, i);

		for (unsigned int path = 0; peer != NULL && tells && path < MODEL_PATHS; path++) {
			if (length_of(model, i) > 1 &&
			    model->dead_spines >> model_spine(model, number, i, path) & 1)
				tracer_take_loss(peer, path, model->now_ns);
			else
				tracer_take_length(peer, path, length_of(model, i), model->now_ns);
		}
	}
}

void
model_run(struct model *model, double seconds)
{
	static const struct tracer_actions actions = {carry, keep_record, keep_status};
	uint64_t *sent = model->sent_by_tick;

	if (model->tracer == NULL)
		model->tracer = tracer_create(
			&(struct tracer_settings){"self", model->salt | 1, model->rate_per_s},
			&actions, model);
	for (int ticks = (int)(seconds * NS_PER_S / TRACE_TICK_NS); ticks > 0; ticks--) {
		model->now_ns += TRACE_TICK_NS;
		for (unsigned int i = 0; i < model->replies->len; i++)
			tracer_take_reply(model->tracer,
					  &g_array_index(model->replies, struct trace_reply, i),
					  model->now_ns);
		g_array_set_size(model->replies, 0);
		for (unsigned int port = 0; port < model->ports; port++)
			tend_port(model, port);
		memmove(sent + 1, sent, 3 * sizeof(*sent));
		sent[0] = 0;
		tracer_tick(model->tracer, model->now_ns);
		model->most_in_a_second =
			MAX(model->most_in_a_second, sent[0] + sent[1] + sent[2] + sent[3]);
	}
}

struct model_score
model_score(const struct model *model)
{
	const struct host_routes *routes = &model->status;
	struct model_score score = {0};

	FOR_EACH(to, routes->peers, routes->peer_count) {
		unsigned int peer = strtoul(to->dst + 1, NULL, 10), length = length_of(model, peer);

		for (unsigned int path = 0; path < to->path_count; path++) {
			const struct traced_route *route = &to->paths[path];
			unsigned int spine = model_spine(model, to->port, peer, path), known = 0;
			bool wrong = route->whole && route->hop_count != length;

			for (unsigned int depth = 0; depth < route->hop_count; depth++) {
				struct ip_address truth =
					hop_address(model, to->port, peer, path, spine, depth);

				if (route->hops[depth] == ADDRESS_NONE)
					continue;
				known++;
				wrong |= !ip_equal(host_routes_address(routes, route->hops[depth]),
						   &truth);
			}
			score.all++;
			score.wrong += wrong;
			score.complete += !wrong && route->whole && known == length;
			score.placed += !wrong && known >= MIN(length, 2);
		}
	}
	return score;
}
