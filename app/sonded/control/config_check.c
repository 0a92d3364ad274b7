/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/control/config_check.h"

#include <glib.h>
#include <string.h>

#include "base/log.h"
#include "host/port_choice.h"
#include "sched/throttle/resource.h"
#include "sonded/control/setup.h"

/* The settings may be another host's, so `auto` and wildcards count for no port. */
static int
check_port_list(const struct config *config, struct error *err)
{
	const struct nic_list no_nics = {0};
	struct port_list list = {0};

	for (size_t i = 0; i < json_array_size(config->ports); i++) {
		struct port_spec spec;
		int rc = port_spec_parse(json_array_get(config->ports, i), &config->port, &spec,
					 err);

		if (rc == 0 && strcmp(spec.name, "auto") != 0)
			rc = port_list_add(&list, &no_nics, &spec, err);
		if (rc < 0 && rc != -ENODEV)
			return rc;
	}
	return 0;
}

static int
check_scheduler(const struct scheduler_settings *settings, struct error *err)
{
	g_autofree struct resource_list *resources = g_new0(struct resource_list, 1);
	struct topology *topology;
	int rc = throttle_settings_check(&settings->throttle, err);

	if (rc == 0) {
		rc = resource_list_init(resources, NULL, &settings->throttle, err);
		resource_list_free(resources);
	}
	if (rc < 0 || settings->allocator.topology.files == NULL)
		return rc;
	rc = topology_load(&settings->allocator.topology, &topology, err);
	if (rc == 0)
		topology_destroy(topology);
	return rc;
}

/* A file that is not there yet may come, and the daemon would wait for it. */
static int
check_member_file(const struct first_look *look, struct error *err)
{
	if (look->is_wrong)
		return error_set(err, EINVAL, "--discover: %s", look->trouble.text);
	if (look->trouble.text[0] != '\0')
		log_warning("--discover: %s", look->trouble.text);
	return 0;
}

int
config_check(json_t *flags, struct error *err)
{
	struct setup setup = {0};
	int rc = setup_read_offline(flags, &setup, err);

	if (rc == 0)
		rc = check_member_file(&setup.first_look, err);
	if (rc == 0)
		rc = check_port_list(&setup.config, err);
	if (rc == 0)
		rc = check_scheduler(&setup.config.scheduler, err);
	if (rc == 0) {
		json_auto_t *settings = config_to_json(&setup.config);

		if (json_dumpf(settings, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(15)) < 0 ||
		    putchar('\n') == EOF || fflush(stdout) != 0)
			rc = error_errno(err, errno, "cannot write to standard output");
	}
	setup_release(&setup);
	return rc;
}
