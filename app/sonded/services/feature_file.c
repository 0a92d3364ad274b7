/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The file has a block for health and one for tiers, each under its own time of expiry. It stays
 * when the daemon stops, and the next one takes the tiers over, so a restart changes no label.
 */
#include "sonded/services/feature_file.h"

#include "base/draft_file.h"
#include "base/log.h"
#include "base/phrase.h"
#include "sonded/control/loop_worker.h"
#include "sonded/services/map/tier_service.h"

#define HEALTH_LASTS_S 120
#define TIERS_LAST_S 3600
#define REWRITE_NS (15 * NS_PER_S)
/* For so long after the start, `unknown` only means that the probes have yet to tell. */
#define START_NS (20 * NS_PER_S)
#define ASK_TIMEOUT_NS (3 * NS_PER_S)

#define EXPIRY "# +expiry-time="
/* Neither another node nor an old file may put any other label on this one. */
#define TIERS_PATTERN                                                                              \
	"# "                                                                                       \
	"\\+expiry-time=[0-9TZ:-]{20}\n(sonde/"                                                    \
	"(leaf|spine|core|tier[0-9]+)=[\\w.-]{1,63}\n){1,16}\\z"

struct feature_file {
	const struct setup *setup;
	const struct node *node;
	struct remote *remote;
	char *path;
	char *health;         /* NULL until it is known */
	char *labels, *tiers; /* as the reference gave them, and their block; or NULL */
	int64_t started_ns, health_due_ns, tiers_due_ns, write_due_ns;
	struct loop_worker writer;
	bool was_failing;
	/* The writer's, while it has a task: */
	char *text;
	int rc;
	struct error err;
};

/* g_free() it. The blank-separated labels become lines. */
static char *
block_of(const char *labels, int lasts_s)
{
	g_autoptr(GDateTime) end = g_date_time_new_from_unix_utc(time(NULL) + lasts_s);
	g_autofree char *when = g_date_time_format(end, "%FT%TZ");
	g_autofree char *lines = g_strdelimit(g_strdup(labels), " ", '\n');

	return g_strdup_printf(EXPIRY "%s\n%s\n", when, lines);
}

/* Takes the block of tiers with which the text ends, if there is one. */
static void
adopt_tiers(struct feature_file *file, const char *text)
{
	const char *block = g_strrstr(text, EXPIRY);

	if (block != NULL &&
	    g_regex_match_simple(TIERS_PATTERN, block, G_REGEX_ANCHORED | G_REGEX_RAW, 0)) {
		g_free(file->tiers);
		file->tiers = g_strdup(block);
	}
}

static void
note(struct feature_file *file, char **known, const char *news)
{
	if (g_strcmp0(*known, news) == 0)
		return;
	g_free(*known);
	*known = g_strdup(news);
	file->write_due_ns = INT64_MIN;
}

static void
take_tiers(void *context, UNUSED const char *node, json_t *reply)
{
	struct feature_file *file = context;
	const char *labels = json_string_value(json_object_get(reply, "labels"));

	if (labels != NULL) {
		g_autofree char *block = block_of(labels, TIERS_LAST_S);

		adopt_tiers(file, block);
		note(file, &file->labels, labels);
	}
	json_decref(reply);
}

static void
take_health(void *context, UNUSED const char *node, json_t *reply)
{
	struct feature_file *file = context;
	const char *health =
		json_string_value(json_object_get(json_object_get(reply, "host"), "health"))
			?: "unknown";

	if (file->health != NULL || strcmp(health, "unknown") != 0 ||
	    local_now(file->setup) - file->started_ns >= START_NS)
		note(file, &file->health, health);
	json_decref(reply);
}

static void
write_file(void *context)
{
	struct feature_file *file = context;
	struct draft_file draft;

	file->rc = draft_file_open_literal(file->path, &draft, &file->err);
	if (file->rc < 0)
		return;
	fputs(file->text, draft.stream);
	file->rc = draft_file_commit(&draft, &file->err);
}

static void
finish_file(void *context)
{
	struct feature_file *file = context;

	if (file->rc < 0 && !file->was_failing)
		log_warning("%s; the node's labels will expire unless that is mended",
			    file->err.text);
	else if (file->rc == 0 && file->was_failing)
		log_info("%s is being written again", file->path);
	file->was_failing = file->rc < 0;
	g_clear_pointer(&file->text, g_free);
}

static void
ask(struct feature_file *file, const char *node, json_t *request, reply_sink *sink)
{
	remote_ask(file->remote, node, request, ASK_TIMEOUT_NS, sink, file);
	json_decref(request);
}

static void
tick(void *state, int64_t now_ns)
{
	struct feature_file *file = state;
	const struct plan *plan = &file->setup->plan;
	const char *self = file->setup->config.name;
	uint32_t reference = node_reference(file->node);

	if (now_ns >= file->health_due_ns) {
		file->health_due_ns = now_ns + NS_PER_S;
		ask(file, self, OBJECT({"type", json_string("host")}), take_health);
	}
	if (now_ns >= file->tiers_due_ns && reference != MEMBER_NONE) {
		/* At random, or a fleet that started together would ask together. */
		file->tiers_due_ns = now_ns + (int64_t)((double)tiers_period_ns(plan) *
							g_random_double_range(0.5, 1.5));
		ask(file, plan->members.list[reference].name,
		    OBJECT({"type", json_string("tiers")}, {"of", json_string(self)}), take_tiers);
	}
	if (now_ns >= file->write_due_ns && file->health != NULL && file->text == NULL) {
		g_autofree char *label = g_strconcat("sonde/health=", file->health, NULL);
		g_autofree char *health = block_of(label, HEALTH_LASTS_S);

		file->write_due_ns = now_ns + REWRITE_NS;
		file->text = g_strconcat(health, file->tiers, NULL);
		worker_submit(file->writer.worker, &(struct task){write_file, finish_file, file});
	}
}

static void
stop(void *state)
{
	struct feature_file *file = state;

	loop_worker_stop(&file->writer);
	g_free(file->path);
	g_free(file->health);
	g_free(file->labels);
	g_free(file->tiers);
	g_free(file->text);
	g_free(file);
}

int
feature_file_start(struct services *services, const struct node *node, struct remote *remote,
		   struct error *err)
{
	const char *path = services->setup->config.feature_file;
	int64_t now_ns = local_now(services->setup);
	g_autofree char *old = NULL;
	struct feature_file *file;
	struct draft_file trial;

	if (path == NULL)
		return 0;
	if (draft_file_open_literal(path, &trial, err) < 0)
		return error_set(err, EINVAL,
				 "--feature-file: %s; name a file in Node Feature Discovery's "
				 "features.d, and let the daemon's user write there",
				 err->text);
	draft_file_discard(&trial);

	file = g_new(struct feature_file, 1);
	*file = (struct feature_file){services->setup,      node,   remote, g_strdup(path),
				      .started_ns = now_ns, now_ns, now_ns, now_ns};
	services_add(services, &(struct service){file, stop, tick});
	if (!g_file_test(path, G_FILE_TEST_IS_SYMLINK) &&
	    g_file_get_contents(path, &old, NULL, NULL))
		adopt_tiers(file, old);
	return loop_worker_start(&file->writer, services->setup->loop, "sonde-labels", NULL, err);
}
