/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/dataplane/port_search.h"

#include <glib.h>
#include <netdb.h>
#include <string.h>

#include "base/log.h"
#include "channel/resolver.h"
#include "host/nic_watch.h"
#include "host/port_places.h"
#include "host/rails.h"

/* Changes come in runs: a device, its name, its link, its address and its GIDs. */
#define SETTLE_NS (200 * NS_PER_MS)
/* A search asks each NIC's firmware, and containers change links all day. */
#define REST_PER_SEARCH 50
#define REST_MAX_NS (10 * NS_PER_S)
#define RESOLVE_AGAIN_US 250000

struct port_search {
	struct dataplane *plane;
	json_t *written;
	struct addrinfo *control; /* this node's address; NULL while that is not known */
	bool is_by_name;          /* it is what a name resolves to */
	struct resolver *resolver;
	sd_event_source *resolving;
	bool shuns_efa;
	struct worker *worker;
	void (*on_found)(struct dataplane *plane);
	sd_event_source *changes, *timer;
	bool pending; /* the timer is set, or the worker has the job */
	bool wanted;  /* whether or not the watch has news */
	int64_t rested_ns;

	/* The worker's while it has the job. */
	struct nic_watch *watch;
	struct nic_list nics;
	struct port_list found;
	bool forced, searched, again;
	int64_t took_ns;
	int rc;
	struct error err, reported;
};

static int
expand(struct port_search *search, struct nic_list *nics, struct error *err)
{
	const struct sockaddr *control = search->control != NULL ? search->control->ai_addr : NULL;
	const struct port_options *model = &search->plane->setup->config.port;
	int rc;

	if (search->shuns_efa) {
		for (size_t i = 0; i < nics->count; i++)
			nics->nics[i].lacks_verbs_file |= nic_is_efa(&nics->nics[i]);
		rails_judge(nics);
	}
	rc = port_list_expand(&search->found, nics, search->written, model,
			      search->is_by_name ? NULL : control, err);
	/* A name stands for the default route, if there is one. */
	if (rc == -ENODEV && search->is_by_name && control != NULL)
		rc = port_list_expand(&search->found, nics, search->written, model, control, err);
	return rc;
}

/* This node's host if that is a name, or else NULL. */
static const char *
own_host_name(const struct port_search *search)
{
	const char *host = search->plane->setup->own_host;

	if (host == NULL || strchr(host, ':') != NULL || g_hostname_is_ip_address(host) ||
	    strcmp(host, "localhost") == 0)
		return NULL;
	return host;
}

/* NULL until it is known. A host's own name often resolves to loopback, which says nothing. */
static const char *
resolve_own_name(struct port_search *search)
{
	const char *name = own_host_name(search);
	const char *address = search->resolver != NULL && name != NULL
				      ? resolver_address(search->resolver, name)
				      : NULL;

	return endpoint_on_loopback(&(struct endpoint){(char *)address}) ? NULL : address;
}

static void
note_control_address(struct port_search *search)
{
	const char *host = search->plane->setup->own_host;

	search->is_by_name = own_host_name(search) != NULL;
	if (search->is_by_name)
		host = resolve_own_name(search);
	g_clear_pointer(&search->control, freeaddrinfo);
	if (host != NULL &&
	    getaddrinfo(strcmp(host, "localhost") == 0 ? "127.0.0.1" : host, NULL,
			&(struct addrinfo){.ai_flags = AI_NUMERICHOST}, &search->control) != 0)
		search->control = NULL;
}

int
port_search_create(struct dataplane *plane, struct port_search **created, struct error *err)
{
	struct port_search *search = *created = g_new0(struct port_search, 1);
	int rc;

	search->plane = plane;
	/* jansson's values are not for two threads. */
	search->written = json_deep_copy(plane->setup->config.ports);
	note_control_address(search);
	/* First, so that no change falls between the two. */
	rc = nic_watch_open(&search->watch, err);
	if (rc == 0)
		rc = nic_list_read(NULL, &plane->nics, err);
	if (rc == 0)
		rc = expand(search, &plane->nics, err);
	if (rc != -ENODEV)
		return rc;
	log_warning("%s", err->text);
	return 0;
}

void
port_search_destroy(struct port_search *search)
{
	if (search == NULL)
		return;
	sd_event_source_disable_unref(search->changes);
	sd_event_source_disable_unref(search->timer);
	sd_event_source_disable_unref(search->resolving);
	g_clear_pointer(&search->resolver, resolver_close);
	nic_watch_close(search->watch);
	if (search->control != NULL)
		freeaddrinfo(search->control);
	json_decref(search->written);
	g_free(search);
}

struct port_list *
port_search_found(struct port_search *search)
{
	return &search->found;
}

void
port_search_name_rails(struct port_search *search)
{
	port_places_name_rails(&search->found, &search->plane->nics, search->written,
			       search->plane->setup->config.state_dir, true);
}

int
port_search_shun_efa(struct port_search *search, struct error *err)
{
	search->shuns_efa = true;
	return expand(search, &search->plane->nics, err);
}

static void
look(void *context)
{
	struct port_search *search = context;
	int64_t start_ns = clock_ns(CLOCK_MONOTONIC);

	search->searched = nic_watch_take(search->watch) || search->forced;
	if (!search->searched)
		return;
	search->rc = nic_list_read(NULL, &search->nics, &search->err);
	if (search->rc == 0) {
		search->again = nic_watch_follow(search->watch, &search->nics);
		search->rc = expand(search, &search->nics, &search->err);
		search->rc = search->rc == -ENODEV ? 0 : search->rc;
	}
	if (search->rc == 0)
		port_places_name_rails(&search->found, &search->nics, search->written,
				       search->plane->setup->config.state_dir, false);
	search->took_ns = clock_ns(CLOCK_MONOTONIC) - start_ns;
}

static void
set_timer(struct port_search *search)
{
	int64_t due_ns = MAX(clock_ns(CLOCK_MONOTONIC) + SETTLE_NS, search->rested_ns);

	search->pending = true;
	sd_event_source_set_enabled(search->changes, SD_EVENT_OFF);
	sd_event_source_set_time(search->timer, due_ns / NS_PER_US);
	sd_event_source_set_enabled(search->timer, SD_EVENT_ONESHOT);
}

static void
take_result(struct port_search *search)
{
	search->rested_ns =
		clock_ns(CLOCK_MONOTONIC) + MIN(REST_PER_SEARCH * search->took_ns, REST_MAX_NS);
	search->wanted |= search->again;
	if (search->rc < 0) {
		if (strcmp(search->err.text, search->reported.text) != 0)
			log_warning("%s; the ports stay as they are", search->err.text);
		search->reported = search->err;
		/* Anything but the list itself may go well next time. */
		search->wanted |= search->rc != -EINVAL;
		nic_list_free(&search->nics);
		return;
	}
	nic_list_free(&search->plane->nics);
	search->plane->nics = search->nics;
	search->nics = (struct nic_list){0};
	search->on_found(search->plane);
}

static void
on_looked(void *context)
{
	struct port_search *search = context;

	if (search->searched)
		take_result(search);
	search->pending = false;
	if (search->wanted)
		set_timer(search);
	else
		sd_event_source_set_enabled(search->changes, SD_EVENT_ON);
}

static int
on_timer(UNUSED sd_event_source *source, UNUSED uint64_t usec, void *context)
{
	struct port_search *search = context;

	search->forced = search->wanted;
	note_control_address(search);
	if (worker_submit(search->worker, &(struct task){look, on_looked, search}))
		search->wanted = false;
	else
		set_timer(search);
	return 0;
}

static int
on_change(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events, void *context)
{
	set_timer(context);
	return 0;
}

void
port_search_soon(struct port_search *search)
{
	search->wanted = true;
	if (search->timer != NULL && !search->pending)
		set_timer(search);
}

/* A host without a port looks its own name up, which must not hold up the start. */
static int
on_resolving(sd_event_source *source, UNUSED uint64_t usec, void *context)
{
	struct port_search *search = context;
	bool needs_name = search->plane->port_count == 0 && own_host_name(search) != NULL;

	if (needs_name) {
		search->resolver = search->resolver ?: resolver_open();
		if (search->resolver != NULL && resolver_collect(search->resolver))
			port_search_soon(search);
		resolve_own_name(search);
	}
	sd_event_source_set_time_relative(source, RESOLVE_AGAIN_US);
	return sd_event_source_set_enabled(source, search->plane->port_count == 0 ? SD_EVENT_ONESHOT
										  : SD_EVENT_OFF);
}

int
port_search_start(struct port_search *search, struct worker *worker,
		  void (*on_found)(struct dataplane *plane), struct error *err)
{
	const struct nic_list *nics = &search->plane->nics;
	sd_event *loop = search->plane->setup->loop;
	int rc = sd_event_add_io(loop, &search->changes, nic_watch_fd(search->watch), EPOLLIN,
				 on_change, search);

	if (rc >= 0)
		rc = sd_event_add_time(loop, &search->timer, CLOCK_MONOTONIC, UINT64_MAX,
				       SETTLE_NS / NS_PER_US / 4, on_timer, search);
	if (rc >= 0)
		rc = sd_event_add_time_relative(loop, &search->resolving, CLOCK_MONOTONIC, 0,
						RESOLVE_AGAIN_US / 4, on_resolving, search);
	if (rc < 0)
		return error_errno(err, -rc, "cannot watch the NICs");
	search->worker = worker;
	search->on_found = on_found;
	/* The first search follows no InfiniBand port. */
	for (size_t i = 0; i < nics->count; i++)
		search->wanted |=
			nics->nics[i].link_layer == LINK_INFINIBAND && !nics->nics[i].link_up;
	if (search->wanted)
		set_timer(search);
	return 0;
}
