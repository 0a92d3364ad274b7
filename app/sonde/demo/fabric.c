/* SPDX-License-Identifier: BSD-3-Clause */
#include <stdlib.h>
#include <unistd.h>

#include "base/hostlist_fold.h"
#include "base/log.h"
#include "base/nanotime.h"
#include "base/phrase.h"
#include "base/reply.h"
#include "base/vector.h"
#include "render/diagnosis_view.h"
#include "render/table.h"
#include "sonde/ask.h"
#include "sonde/demo/demo.h"
#include "sonde/demo/network.h"
#include "sonde/demo/picture.h"
#include "sonde/local_fleet.h"

#define LINKS (2 * LEAVES * SPINES)
#define JOB_HOSTS 4
#define LOSS_RATIO 0.05
#define PATIENCE_NS (60 * NS_PER_S)

struct show {
	FILE *out;
	struct network network;
	struct local_fleet fleet;
	unsigned int step;
	int64_t step_start_ns, mapped_after_ns, named_after_ns;
	struct link broken;
	bool is_broken;
	json_t *map, *fault, *placement_before, *placement_after;
	struct error err;
};

#define SAY(show, ...) (fputs("   ", (show)->out), line_print((show)->out, __VA_ARGS__))

static void
begin_step(struct show *show, const char *title)
{
	bool bold = colour_allowed(show->out);

	if (show->step++ > 0)
		fputc('\n', show->out);
	fprintf(show->out, "%s%u. %s%s\n", bold ? "\033[1m" : "", show->step, title,
		bold ? "\033[0m" : "");
	show->step_start_ns = clock_ns(CLOCK_MONOTONIC);
}

static int64_t
step_ns(const struct show *show)
{
	return clock_ns(CLOCK_MONOTONIC) - show->step_start_ns;
}

static int
keep_waiting(struct show *show, const char *goal)
{
	fflush(show->out);
	if (!local_fleet_pause(&show->fleet))
		return error_set(&show->err, EINTR, "the demo was interrupted");
	if (step_ns(show) > PATIENCE_NS)
		return error_set(&show->err, ETIMEDOUT,
				 "the daemons did not %s within %s; --dir keeps their logs", goal,
				 duration_text(PATIENCE_NS).text);
	return 0;
}

/* Replaces the last reply. NULL means that the daemon has yet to start. */
static void
ask(struct show *show, json_t **reply, json_t *request)
{
	json_decref(*reply);
	*reply = ask_once(show->fleet.nodes[0].dir, request, ASK_TIMEOUT_NS, &show->err);
}

/* One address gives a switch its name, and tells nothing of its links or its hosts. */
static int
write_names(const char *path, struct error *err)
{
	g_autoptr(GString) names = g_string_new(NULL);
	g_autoptr(GError) error = NULL;

	for (unsigned int i = 0; i < LEAVES + SPINES; i++) {
		struct link_end end = link_from(i < LEAVES ? (struct link){i, 0, true}
							   : (struct link){0, i - LEAVES, false});

		g_string_append_printf(names, "%s %s\n", end.name, end.address);
	}
	if (!g_file_set_contents(path, names->str, -1, &error))
		return error_set(err, EIO, "%s", error->message);
	return 0;
}

static int
build(struct show *show, const char *dir)
{
	g_autoptr(GString) members = g_string_new(NULL);
	g_autofree char *names = NULL;
	int rc = network_build(&show->network, &show->err);

	if (rc == 0 && dir == NULL)
		rc = network_hold_temporary_files(&show->err);
	rc = rc ?: local_fleet_create(HOSTS, dir, &show->fleet, &show->err);
	if (rc < 0)
		return rc;
	names = g_build_filename(show->fleet.nodes[0].dir, "switches.txt", NULL);
	for (unsigned int i = 0; i < HOSTS; i++)
		g_string_append_printf(members, ",%s=" CONTROL_ADDRESS, show->fleet.nodes[i].name,
				       i + 1);
	FOR_EACH(node, show->fleet.nodes, show->fleet.count) {
		ADD_WORD(node->words, "--nodes=%s", members->str + 1);
		ADD_WORD(node->words, "--port=" HOST_PORT);
		ADD_WORD(node->words, "--fabric=%s", names);
		node->prepare = network_enter_host;
		node->context = &show->network;
	}
	begin_step(show, "Build a fabric");
	SAY(show,
	    "%d hosts and %d Linux routers start, each in a network namespace. Every host runs "
	    "sonded.",
	    HOSTS, LEAVES + SPINES);
	SAY(show, "The daemons are told the switches' names, but not how anything is wired.");
	return write_names(names, &show->err) ?: local_fleet_start(&show->fleet, &show->err);
}

static bool
is_link(const json_t *object, struct link link)
{
	return text_is(object, "from", link_from(link).name) &&
	       text_is(object, "to", link_to(link).name);
}

/* Whether the map has all that was built, each in its place, and nothing else. */
static bool
is_true_map(const struct show *show)
{
	const json_t *links = json_object_get(show->map, "links"), *item;
	unsigned int right = 0;
	size_t i;

	for (unsigned int n = 0; n < LINKS; n++)
		json_array_foreach(links, i, item)
			right += is_link(item, (struct link){n % LEAVES, n / LEAVES % SPINES,
							     n < LINKS / 2});
	for (unsigned int n = 0; n < HOSTS; n++)
		json_array_foreach(json_object_get(show->map, "ports"), i, item)
			right +=
				text_is(item, "node", show->fleet.nodes[n].name) &&
				text_is(item, "switch",
					link_from((struct link){n / HOSTS_PER_LEAF, 0, true}).name);
	return right == LINKS + HOSTS && json_array_size(links) == (size_t)LINKS &&
	       json_array_size(json_object_get(show->map, "switches")) == LEAVES + SPINES &&
	       json_array_size(json_object_get(show->map, "gaps")) == 0;
}

static int
place(struct show *show, json_t **placement)
{
	int rc;

	do
		ask(show, placement, json_pack("{ss si}", "type", "place", "hosts", JOB_HOSTS));
	while (reply_is_error(*placement) && (rc = keep_waiting(show, "place a job")) == 0);
	return reply_is_error(*placement) ? rc : 0;
}

static char *
hosts_of(const json_t *placement)
{
	const json_t *nodes = json_object_get(placement, "nodes");
	const char *names[HOSTS];
	size_t count = MIN(json_array_size(nodes), HOSTS);

	for (size_t i = 0; i < count; i++)
		names[i] = json_string_value(json_array_get(nodes, i)) ?: "";
	return hostlist_fold(names, count, SIZE_MAX);
}

static bool
uses_leaf(const struct show *show, const json_t *placement, unsigned int leaf)
{
	const json_t *node;
	size_t i;

	json_array_foreach(json_object_get(placement, "nodes"), i, node)
		for (unsigned int n = 0; n < HOSTS; n++)
			if (n / HOSTS_PER_LEAF == leaf &&
			    g_strcmp0(json_string_value(node), show->fleet.nodes[n].name) == 0)
				return true;
	return false;
}

static void
draw(const struct show *show, const json_t *placement)
{
	fputc('\n', show->out);
	picture_print(show->out, show->map, placement, show->fault);
}

static int
draw_map(struct show *show)
{
	g_autofree char *hosts = NULL;
	int rc;

	begin_step(show, "Map it: sonde map");
	while ((rc = keep_waiting(show, "map the fabric as it was built")) == 0) {
		ask(show, &show->map, OBJECT({"type", json_string("map")}));
		if (is_true_map(show))
			break;
	}
	show->mapped_after_ns = step_ns(show);
	if (rc < 0 || (rc = place(show, &show->placement_before)) < 0)
		return rc;
	hosts = hosts_of(show->placement_before);
	SAY(show, "After %.1f s they have traced every link. A job of %d hosts would get %s.",
	    (double)show->mapped_after_ns / 1e9, JOB_HOSTS, hosts);
	draw(show, show->placement_before);
	return 0;
}

static int
break_link(struct show *show)
{
	do
		show->broken = (struct link){g_random_int_range(0, LEAVES),
					     g_random_int_range(0, SPINES), g_random_boolean()};
	while (!uses_leaf(show, show->placement_before, show->broken.leaf));
	show->is_broken = true;
	begin_step(show, "Break one of that job's links, at random");
	SAY(show,
	    "%s now drops %.0f%% of what it sends to %s. The link stays up, and no daemon is told.",
	    link_from(show->broken).name, 100 * LOSS_RATIO, link_to(show->broken).name);
	return network_break(&show->network, show->broken, LOSS_RATIO, &show->err);
}

static void
print_fault(const struct show *show, json_t *fault)
{
	json_auto_t *reply = json_pack("{s[O]}", "faults", fault);
	char *text, *rest, *line;
	size_t bytes;
	FILE *stream = open_memstream(&text, &bytes);

	faults_print(stream, reply);
	fclose(stream);
	fputc('\n', show->out);
	for (rest = text; (line = strtok_r(rest, "\n", &rest)) != NULL;)
		SAY(show, " %s", line);
	free(text);
}

/* Keeps the fault once it is certain. To blame anything else, even in doubt, is a failure. */
static int
judge(struct show *show, const json_t *diagnosis)
{
	json_t *fault;
	size_t i;

	json_array_foreach(json_object_get(diagnosis, "faults"), i, fault) {
		/* A busy machine does overload daemons. */
		if (text_is(fault, "kind", "overloaded"))
			continue;
		if (!is_link(fault, show->broken) || !text_is(fault, "kind", "lossy") ||
		    !text_is(fault, "direction", "out")) {
			print_fault(show, fault);
			return error_set(&show->err, EIO,
					 "wrong verdict: Sonde says \"%s: %s\", but the fault is "
					 "loss from %s to %s",
					 text_of(fault, "kind"), text_of(fault, "summary"),
					 link_from(show->broken).name, link_to(show->broken).name);
		}
		if (flag_of(fault, "certain") && show->fault == NULL)
			show->fault = json_incref(fault);
	}
	return 0;
}

static int
find_link(struct show *show)
{
	json_auto_t *diagnosis = NULL;
	int rc = 0;

	begin_step(show, "Find it: sonde diagnose");
	while (rc == 0 && show->fault == NULL &&
	       (rc = keep_waiting(show, "name the broken link")) == 0) {
		ask(show, &diagnosis, OBJECT({"type", json_string("diagnose")}));
		rc = judge(show, diagnosis);
	}
	if (rc < 0)
		return rc;
	show->named_after_ns = step_ns(show);
	SAY(show,
	    "After %.1f s they name the right link and the right direction, and nothing else.",
	    (double)show->named_after_ns / 1e9);
	print_fault(show, show->fault);
	return 0;
}

static int
place_again(struct show *show)
{
	g_autofree char *hosts = NULL;
	int rc;

	begin_step(show, "Place the job round it: sonde place --hosts " G_STRINGIFY(JOB_HOSTS));
	if ((rc = place(show, &show->placement_after)) < 0)
		return rc;
	hosts = hosts_of(show->placement_after);
	if (uses_leaf(show, show->placement_after, show->broken.leaf))
		return error_set(&show->err, EIO,
				 "wrong placement: the traffic of %s crosses the broken link",
				 hosts);
	SAY(show, "The job now gets %s, whose traffic never crosses that link.", hosts);
	draw(show, show->placement_after);
	return 0;
}

static void
linger(struct show *show, const struct demo_settings *settings)
{
	begin_step(show, "Look round");
	SAY(show, "The fabric stays up for %s, or until Ctrl-C.",
	    duration_text(settings->duration_ns).text);
	if (settings->dir != NULL) {
		g_autofree char *dir = g_shell_quote(show->fleet.nodes[0].dir);

		SAY(show, "In another terminal, try: sonde top --dir %s", dir);
	}
	fflush(show->out);
	while (step_ns(show) < settings->duration_ns && local_fleet_pause(&show->fleet))
		;
}

static void
print_json(const struct show *show, int rc)
{
	json_auto_t *reply = rc < 0 ? reply_error("failed", "%s", show->err.text) : reply_success();

	json_object_update_new(
		reply,
		OBJECT({"map", json_incref(show->map)},
		       {"mapped_after_ns", integer_if(is_true_map(show), show->mapped_after_ns)},
		       {"placement_before", json_incref(show->placement_before)},
		       {"broken", !show->is_broken ? NULL
						   : json_pack("{ss ss sf}", "from",
							       link_from(show->broken).name, "to",
							       link_to(show->broken).name,
							       "loss_ratio", LOSS_RATIO)},
		       {"fault", json_incref(show->fault)},
		       {"named_after_ns",
			integer_if(show->named_after_ns > 0, show->named_after_ns)},
		       {"placement_after", json_incref(show->placement_after)}));
	reply_print_json(stdout, reply);
}

enum exit_status
demo_fabric(const struct demo_settings *settings)
{
	g_autofree char *earlier = g_build_filename(settings->dir ?: "", "n0", NULL);
	struct show show = {.out = stdout};
	const struct local_node *failed;
	int rc;

	/* The daemons would remember that run's fault. */
	if (settings->dir != NULL && access(earlier, F_OK) == 0) {
		log_error("%s is left from an earlier run: give --dir a new folder", earlier);
		return EXIT_BAD_INPUT;
	}
	if (settings->json && (show.out = fopen("/dev/null", "we")) == NULL)
		return log_failure(error_errno(&show.err, errno, "cannot open /dev/null"),
				   &show.err);

	rc = build(&show, settings->dir);
	rc = rc ?: draw_map(&show);
	rc = rc ?: break_link(&show);
	rc = rc ?: find_link(&show);
	rc = rc ?: place_again(&show);
	if (rc == 0 && settings->duration_ns > 0)
		linger(&show, settings);
	fflush(show.out);

	if ((failed = local_fleet_stop(&show.fleet)) != NULL) {
		local_node_complain(failed);
		rc = error_set(&show.err, EIO, "the daemon of %s %s", failed->name,
			       failed->failure);
	} else if (rc < 0) {
		log_error("%s", show.err.text);
	} else {
		fputs("\nThe daemons have stopped, and the namespaces go with them.\n", show.out);
	}
	if (settings->json) {
		print_json(&show, rc);
		fclose(show.out);
	}
	json_decref(show.map);
	json_decref(show.fault);
	json_decref(show.placement_before);
	json_decref(show.placement_after);
	local_fleet_free(&show.fleet);
	network_free(&show.network);
	return rc < 0 ? EXIT_FAILED : EXIT_FINE;
}
