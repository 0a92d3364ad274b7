/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/overview/fleet_feed.h"

#include "base/phrase.h"
#include "overview/trouble_mirror.h"

/* Just short of two ticks. */
#define POLL_PERIOD_NS (450 * NS_PER_MS)
#define POLL_TIMEOUT_NS (2 * NS_PER_S)

struct fleet_feed {
	const struct setup *setup;
	const struct node *node;
	struct remote *remote;
	struct subscriptions *subscriptions;
	sd_event_source *after_events; /* on while the members are followed */
	bool follows_members;
	struct member_mirror members;
	struct trouble_mirror *troubles; /* NULL while nobody wants them */
	bool is_polling;
	int64_t polled_ns;
};

static void
announce(void *feed, const char *type, json_t *fields)
{
	subscriptions_announce_fleet(((struct fleet_feed *)feed)->subscriptions, type, fields);
}

static void
follow_members(struct fleet_feed *feed, change_sink *sink)
{
	const struct node_time *time = node_time(feed->node);

	member_mirror_update(&feed->members, &feed->setup->plan.members,
			     time->state != TIME_NONE ? &time->timescale : NULL, sink, feed);
}

/* A host can leave and be back between two ticks. */
static int
after_events(UNUSED sd_event_source *source, void *feed)
{
	follow_members(feed, announce);
	return 0;
}

static void
take_troubles(void *context, UNUSED const char *node, json_t *reply)
{
	struct fleet_feed *feed = context;

	feed->is_polling = false;
	if (feed->troubles != NULL)
		trouble_mirror_take(feed->troubles, reply, local_now(feed->setup));
	json_decref(reply);
}

static void
poll_reference(struct fleet_feed *feed, int64_t now_ns)
{
	struct report_mark mark = trouble_mirror_mark(feed->troubles);
	uint32_t reference = node_reference(feed->node);
	json_auto_t *request = NULL;

	if (feed->is_polling || reference == MEMBER_NONE ||
	    now_ns - feed->polled_ns < POLL_PERIOD_NS)
		return;
	request =
		fields_write(OBJECT({"type", json_string("troubles")}), report_mark_fields, &mark);
	feed->polled_ns = now_ns;
	feed->is_polling = remote_ask(feed->remote, feed->setup->plan.members.list[reference].name,
				      request, POLL_TIMEOUT_NS, take_troubles, feed);
}

static void
tick(void *state, int64_t now_ns)
{
	struct fleet_feed *feed = state;
	bool is_wanted = subscriptions_want_fleet(feed->subscriptions, "gap");
	bool wants_troubles = subscriptions_want_fleet(feed->subscriptions, "health") ||
			      subscriptions_want_fleet(feed->subscriptions, "fault");

	if (is_wanted != feed->follows_members) {
		feed->follows_members = is_wanted;
		sd_event_source_set_enabled(feed->after_events,
					    is_wanted ? SD_EVENT_ON : SD_EVENT_OFF);
		if (is_wanted)
			follow_members(feed, NULL);
		else
			member_mirror_free(&feed->members);
	}
	if (!wants_troubles) {
		g_clear_pointer(&feed->troubles, trouble_mirror_destroy);
		return;
	}
	if (feed->troubles == NULL) {
		feed->troubles = trouble_mirror_create(announce, feed, now_ns);
		feed->polled_ns = now_ns - POLL_PERIOD_NS;
	}
	trouble_mirror_tick(feed->troubles, now_ns);
	poll_reference(feed, now_ns);
}

static void
greet(void *state, struct subscriber *subscriber)
{
	struct fleet_feed *feed = state;

	if (feed->troubles != NULL)
		trouble_mirror_replay(feed->troubles, subscriber_tell, subscriber);
	tick(feed, local_now(feed->setup));
}

static void
stop(void *state)
{
	struct fleet_feed *feed = state;

	sd_event_source_disable_unref(feed->after_events);
	member_mirror_free(&feed->members);
	g_clear_pointer(&feed->troubles, trouble_mirror_destroy);
	g_free(feed);
}

int
fleet_feed_start(struct services *services, const struct node *node, struct remote *remote,
		 struct subscriptions *subscriptions, struct error *err)
{
	struct fleet_feed *feed = g_new(struct fleet_feed, 1);
	int rc;

	*feed = (struct fleet_feed){services->setup, node, remote, subscriptions};
	services_add(services, &(struct service){feed, stop, tick});
	subscriptions_greet_with(subscriptions, greet, feed);
	rc = sd_event_add_post(feed->setup->loop, &feed->after_events, after_events, feed);
	if (rc >= 0)
		rc = sd_event_source_set_enabled(feed->after_events, SD_EVENT_OFF);
	return rc < 0 ? error_errno(err, -rc, "cannot set up the event loop") : 0;
}
