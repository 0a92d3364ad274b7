/* SPDX-License-Identifier: BSD-3-Clause */
/* The input is flags, one on a line; or else a config file if it has a brace, or a key file. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "fleet/neighbours.h"
#include "fuzz.h"
#include "probe/cluster_key.h"
#include "sched/throttle/resource.h"
#include "sonded/control/config.h"

#define WORDS_MAX 64
/* Each further member only costs time. */
#define MEMBERS_WALKED_MAX 300

static void
walk_plan(const struct config *config)
{
	struct neighbours neighbours = {0};
	struct error err = {""};
	struct plan plan;

	if (plan_create(&config->plan, config->name,
			config->discover != NULL ? &(struct members){0} : NULL, &plan, &err) < 0) {
		require(err.text[0] != '\0');
		return;
	}
	require(plan.self < plan.members.count);
	if (plan.members.count <= MEMBERS_WALKED_MAX) {
		neighbours_update(&neighbours, &plan, true);
		require(!g_hash_table_contains(neighbours_on_rail(&neighbours, "0", 1),
					       GUINT_TO_POINTER(plan.self)));
		for (uint32_t i = 0; i < plan.members.count; i++) {
			require(members_find(&plan.members, plan.members.list[i].name) == i);
			require(plan.members.list[i].address.port != 0);
		}
	}
	neighbours_free(&neighbours);
	plan_free(&plan);
}

/* The settings in force are a config file, which must give the same settings. */
static void
read_back(const struct config *config)
{
	json_t *settings = config_to_json(config), *again, *flags;
	char *text = json_dumps(settings, 0);
	struct config copy;
	struct error err;

	require(text != NULL);
	flags = json_pack("{ss}", "config", fuzz_file("again.json", text, strlen(text)));
	require(config_load(flags, &copy, &err) == 0);
	again = config_to_json(&copy);
	require(json_equal(settings, again));
	config_free(&copy);
	json_decref(again);
	json_decref(flags);
	json_decref(settings);
	free(text);
}

static void
load(json_t *flags, bool is_utf8)
{
	struct error err = {""};
	struct config config;

	if (config_load(flags, &config, &err) < 0) {
		require(err.text[0] != '\0');
		return;
	}
	require(config.cadence_ns >= OPTION_AUTO && config.gap_ns >= 0 && config.paths >= 1);
	require(config.cpu_count <= PORTS_MAX && json_array_size(config.ports) > 0);
	throttle_settings_check(&config.scheduler.throttle, &err);
	walk_plan(&config);
	if (is_utf8)
		read_back(&config);
	config_free(&config);
}

static void
load_flags(char *text)
{
	char *words[WORDS_MAX + 1] = {"sonded"};
	json_t *flags = json_object(), *as_text = json_string(text);
	struct error err;
	int count = 1;

	while (count < WORDS_MAX && text != NULL)
		words[count++] = strsep(&text, "\n");
	/* No input may choose which file is read. */
	if (options_read_flags(config_options, count, words, flags, &err) >= 0 &&
	    json_object_get(flags, "config") == NULL)
		load(flags, as_text != NULL);
	json_decref(as_text);
	json_decref(flags);
}

/* A complaint may not quote the file, for most of a damaged key is still secret. */
static void
load_key(const uint8_t *data, size_t size)
{
	const char *path = fuzz_file("key", data, size), *digits;
	struct cluster_key key;
	struct error err;

	chmod(path, 0600);
	if (cluster_key_load(path, &key, &err) == 0)
		return;
	for (digits = err.text; *digits != '\0'; digits++)
		require(strspn(digits, "0123456789abcdefABCDEF") < 8);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = fuzz_text(data, size);

	if (text[0] == '-') {
		load_flags(text);
	} else if (memchr(data, '{', size) != NULL) {
		json_t *flags = json_pack("{ss}", "config", fuzz_file("config.json", data, size));

		load(flags, true);
		json_decref(flags);
	} else {
		load_key(data, size);
	}
	free(text);
	return 0;
}
