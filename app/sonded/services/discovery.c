/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/discovery.h"

#include <string.h>

#include "base/log.h"
#include "base/phrase.h"
#include "node/explain.h"
#include "sonded/control/loop_worker.h"
#include "sonded/control/source_io.h"
#include "sonded/dataplane/ports.h"

/* Threads that may hang at one time. Further looks wait for one of them. */
#define LOOKS_MAX 4
#define PATIENCE_NS (5 * NS_PER_S)
/* Longer than sinfo is given. After that the source is asked afresh. */
#define GIVE_UP_NS (60 * NS_PER_S)

struct look {
	struct discovery *discovery; /* not for the worker's thread */
	unsigned int serial;
	struct listing_rules *rules;
	char *known;     /* the answer in force: a GRefString, or NULL */
	bool asks;       /* else it only makes a plan of that */
	bool is_settled; /* the same answer would give the same plan */

	int source_rc, rc; /* of asking, and of making the listing */
	struct error source_err, err;
	char *answer; /* the new one if it is good, else another reference to `known` */
	bool has_listing;
	struct listing listing;
};

struct discovery {
	struct setup *setup;
	struct node *node;
	struct dataplane *plane;
	struct loop_worker looks;

	struct listing_rules *rules;
	char *answer;
	uint32_t found_count;
	bool is_settled;
	char *remark, *trouble; /* as they were logged; NULL while there is none */

	unsigned int serial; /* of the latest look, which alone counts */
	bool is_looking, is_wanted;
	int64_t looked_ns; /* when that began, or else when it ended */
	int64_t answered_ns, waiting_since_ns;
	double chance;
};

/* On the worker's thread */

static void
make_listing(struct look *look, const char *answer)
{
	look->rc = listing_create(look->rules, answer, &look->listing, &look->err);
	look->has_listing = look->rc == 0;
}

static void
run_look(void *context)
{
	struct look *look = context;
	g_autofree char *text = NULL;

	if (look->asks)
		look->source_rc =
			source_ask(&look->rules->source, look->known, &text, &look->source_err);
	if (text != NULL && g_strcmp0(text, look->known) != 0) {
		make_listing(look, text);
		if (look->has_listing) {
			look->answer = g_ref_string_new(text);
			return;
		}
		look->source_rc = look->rc;
		look->source_err = look->err;
	}
	look->answer = look->known != NULL ? g_ref_string_acquire(look->known) : NULL;
	/* Whatever the source does, this host may have got an address or a route meanwhile. */
	if (!look->is_settled)
		make_listing(look, look->known);
}

static void
free_look(void *context)
{
	struct look *look = context;

	listing_free(&look->listing);
	listing_rules_unref(look->rules);
	g_clear_pointer(&look->known, g_ref_string_release);
	g_clear_pointer(&look->answer, g_ref_string_release);
	g_free(look);
}

/* On the control core */

/* Each cause is logged once, and so is its end. */
static void
set_trouble(struct discovery *discovery, const char *trouble)
{
	const char *source = discovery->rules->discover;

	node_set_source_trouble(discovery->node, discovery->answer == NULL ? trouble : NULL);
	if (g_strcmp0(trouble, discovery->trouble) == 0)
		return;
	if (trouble == NULL)
		log_info("%s can be used again", source);
	else if (discovery->answer == NULL)
		log_warning("%s; waiting for the list of nodes from %s", trouble, source);
	else
		log_warning("%s; keeping the last list from %s, of %u nodes", trouble, source,
			    discovery->found_count);
	g_free(discovery->trouble);
	discovery->trouble = g_strdup(trouble);
}

static void
apply(struct discovery *discovery, struct listing *listing)
{
	struct setup *setup = discovery->setup;

	node_replan(discovery->node, &listing->plan);
	discovery->found_count = listing->found_count;
	discovery->is_settled = listing->is_settled;
	if (listing->remark != NULL && g_strcmp0(listing->remark, discovery->remark) != 0)
		log_warning("%s", listing->remark);
	g_free(discovery->remark);
	discovery->remark = g_strdup(listing->remark);
	if (g_strcmp0(listing->own_host, setup->own_host) == 0)
		return;
	log_info("this node's address is now %s", listing->own_host ?: "unknown");
	g_free(setup->own_host);
	setup->own_host = g_strdup(listing->own_host);
	ports_search_again(discovery->plane);
}

static void
take_look(struct discovery *discovery, struct look *look)
{
	bool is_news = look->answer != discovery->answer;
	struct listing *listing = &look->listing;

	if (is_news) {
		g_clear_pointer(&discovery->answer, g_ref_string_release);
		discovery->answer = g_steal_pointer(&look->answer);
	}
	if (look->asks)
		set_trouble(discovery, look->source_rc < 0 ? look->source_err.text : NULL);
	if (look->asks && look->source_rc == 0)
		discovery->answered_ns = discovery->looked_ns;
	if (!look->has_listing)
		return;
	if (is_news && listing->found_count != discovery->found_count)
		log_info("%s lists %u nodes", look->rules->discover, listing->found_count);
	/* A route that is gone for a moment takes no address away. */
	if (is_news || !look->asks ||
	    (listing->own_host != NULL &&
	     g_strcmp0(listing->own_host, discovery->setup->own_host) != 0))
		apply(discovery, listing);
}

static void
on_looked(void *context)
{
	struct look *look = context;
	struct discovery *discovery = look->discovery;

	if (look->serial == discovery->serial) {
		discovery->is_looking = false;
		discovery->looked_ns = local_now(discovery->setup);
		discovery->chance = g_random_double();
		take_look(discovery, look);
	}
	free_look(look);
}

static void
start_look(struct discovery *discovery, bool asks)
{
	struct look *look;

	if (worker_pending(discovery->looks.worker) >= LOOKS_MAX)
		return;
	look = g_new(struct look, 1);
	*look = (struct look){
		.discovery = discovery,
		.serial = ++discovery->serial,
		.rules = listing_rules_ref(discovery->rules),
		.known = discovery->answer ? g_ref_string_acquire(discovery->answer) : NULL,
		.asks = asks,
		.is_settled = discovery->is_settled,
	};
	discovery->is_wanted = false;
	discovery->looked_ns = local_now(discovery->setup);
	discovery->is_looking =
		worker_submit(discovery->looks.worker, &(struct task){run_look, on_looked, look});
	if (discovery->is_looking)
		return;
	set_trouble(discovery, "cannot start the thread sonde-discover");
	free_look(look);
}

static void
tick(void *state, int64_t now_ns)
{
	struct discovery *discovery = state;
	uint32_t reference = node_reference(discovery->node);
	int64_t since_ns = now_ns - discovery->looked_ns;
	struct source_state standing = {
		.member_count = discovery->found_count,
		.failing = discovery->trouble != NULL,
		.is_reference = reference == discovery->setup->plan.self,
		.lacks_reference = reference == MEMBER_NONE,
	};

	if (discovery->answer != NULL && !standing.lacks_reference)
		discovery->waiting_since_ns = now_ns;
	/* As it was at the last look: a pause that grew while it lasted would end late. */
	standing.waited_ns = MAX(discovery->looked_ns - discovery->waiting_since_ns, 0);

	if (discovery->is_looking && since_ns > PATIENCE_NS && discovery->trouble == NULL)
		set_trouble(discovery, "the source is slow to answer");
	if (discovery->is_wanted ||
	    since_ns >= (discovery->is_looking ? GIVE_UP_NS
					       : source_pause_ns(discovery->rules->source.kind,
								 &standing, discovery->chance)))
		start_look(discovery, true);
}

static void
describe(void *state, json_t *telemetry)
{
	const struct discovery *discovery = state;
	bool has_answer = discovery->answer != NULL;
	int64_t age_ns = local_now(discovery->setup) - discovery->answered_ns;

	json_object_set_new(
		telemetry, "discovery",
		OBJECT({"source", text_or_null(discovery->rules->discover)},
		       {"listed", integer_if(has_answer, discovery->found_count)},
		       {"age_ns", integer_if(has_answer, age_ns)},
		       {"trouble", text_or_null(discovery->trouble ?: discovery->remark)}));
}

static void
stop(void *state)
{
	struct discovery *discovery = state;

	loop_worker_stop(&discovery->looks);
	listing_rules_unref(discovery->rules);
	g_clear_pointer(&discovery->answer, g_ref_string_release);
	g_free(discovery->remark);
	g_free(discovery->trouble);
	g_free(discovery);
}

int
discovery_start(struct services *services, struct setup *setup, struct node *node,
		struct dataplane *plane, struct discovery **started, struct error *err)
{
	struct discovery *discovery = *started = g_new(struct discovery, 1);
	const struct first_look *first = &setup->first_look;
	int64_t now_ns = local_now(setup);
	int rc;

	*discovery = (struct discovery){
		setup,
		node,
		plane,
		.rules = listing_rules_create(&setup->config, !setup->keys.keyless,
					      &setup->plan.address),
		.answer = first->answer != NULL ? g_ref_string_new(first->answer) : NULL,
		.found_count = first->count,
		.answered_ns = now_ns,
		.waiting_since_ns = now_ns,
	};
	if (setup->config.source.kind == SOURCE_NONE) {
		services_add(services, &(struct service){discovery, stop});
		return 0;
	}
	services_add(services, &(struct service){discovery, stop, tick, .describe = describe});
	rc = loop_worker_start(&discovery->looks, setup->loop, "sonde-discover", free_look, err);
	if (rc < 0)
		return rc;
	if (first->answer != NULL)
		log_info("%s lists %u nodes", setup->config.discover, first->count);
	else
		set_trouble(discovery, first->trouble.text);
	/* Now that the node listens, it can be told an address that was only worked out. */
	start_look(discovery, false);
	return 0;
}

struct listing_rules *
discovery_rules(const struct discovery *discovery)
{
	return discovery->rules;
}

char *
discovery_answer(const struct discovery *discovery)
{
	return discovery->answer;
}

void
discovery_adopt(struct discovery *discovery, struct listing_rules *rules, struct listing *listing)
{
	listing_rules_unref(discovery->rules);
	discovery->rules = listing_rules_ref(rules);
	/* A look that is under way has the old rules. */
	discovery->serial++;
	discovery->is_looking = false;
	apply(discovery, listing);
}

void
discovery_look(struct discovery *discovery)
{
	if (discovery->rules->source.kind == SOURCE_NONE)
		return;
	discovery->is_wanted = true;
	start_look(discovery, true);
}
