/* SPDX-License-Identifier: BSD-3-Clause */
#include "sched/throttle/resource.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"

#define GBPS_MIN 1e-6
#define GBPS_MAX 1e6

int
resource_list_find(const struct resource_list *list, const char *name)
{
	const struct resource *resource = g_hash_table_lookup(list->by_name, name);

	return resource != NULL ? (int)(resource - list->resources) : -1;
}

static void
add_name(struct resource_list *list, const char *name, size_t index)
{
	if (name[0] != '\0' && resource_list_find(list, name) < 0)
		g_hash_table_insert(list->by_name, g_strdup(name), &list->resources[index]);
}

/* Returns its index. */
static int
add(struct resource_list *list, const char *name, enum resource_kind kind, struct error *err)
{
	struct resource *resource = &list->resources[list->count];

	if (list->count == RESOURCES_MAX)
		return error_set(err, EINVAL, "there are over %d NICs and resources to watch",
				 RESOURCES_MAX);
	if (resource_list_find(list, name) >= 0)
		return error_set(err, EINVAL, "--resource: \"%s\" is given twice; rename one",
				 name);
	*resource = (struct resource){.kind = kind};
	if (name[0] == '\0' || !g_utf8_validate(name, -1, NULL) ||
	    g_strlcpy(resource->name, name, NIC_NAME_SIZE) >= NIC_NAME_SIZE)
		return error_set(err, EINVAL, "--resource: a name must be UTF-8 of 1 to %d bytes",
				 NIC_NAME_SIZE - 1);
	add_name(list, name, list->count);
	return (int)list->count++;
}

static bool
read_gbps(const char *text, double *gbps)
{
	char *end;

	*gbps = strtod(text, &end);
	return *gbps >= GBPS_MIN && *gbps <= GBPS_MAX && end[strspn(end, " ")] == '\0';
}

static int
add_file(struct resource_list *list, const char *text, struct error *err)
{
	const char *equals = strchr(text, '='), *comma = strrchr(text, ',');
	char name[NIC_NAME_SIZE + 1];
	double gbps;

	if (equals == NULL || comma == NULL || comma <= equals + 1 || !read_gbps(comma + 1, &gbps))
		return error_set(
			err, EINVAL,
			"--resource \"%.200s\": write NAME=FILE,GBPS with a capacity from %g to "
			"%g, as in disk=/run/disk_bytes,25",
			text, GBPS_MIN, GBPS_MAX);
	snprintf(name, sizeof(name), "%.*s", (int)(equals - text), text);

	int index = add(list, name, RESOURCE_FILE, err);

	if (index < 0)
		return index;

	struct resource *resource = &list->resources[index];

	resource->gbps = gbps;
	resource->path = g_strndup(equals + 1, comma - equals - 1);
	if (access(resource->path, R_OK) < 0)
		log_warning("--resource %s: %s: %s; its load is unknown until it can be read", name,
			    resource->path, strerror(errno));
	return 0;
}

static const char *
text_at(const json_t *list, size_t index)
{
	return json_string_value(json_array_get(list, index)) ?: "";
}

int
resource_list_init(struct resource_list *list, const char *root,
		   const struct throttle_settings *settings, struct error *err)
{
	int rc = 0;

	list->root = root;
	list->is_sampled = settings->sampling != SAMPLING_OFF;
	list->count = 0;
	list->by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	for (size_t i = 0; i < json_array_size(settings->resources) && rc == 0; i++)
		rc = add_file(list, text_at(settings->resources, i), err);
	if (rc < 0 || resource_list_find(list, "memory") >= 0)
		return rc;
	if (!memory_is_counted(root)) {
		if (settings->memory_gbps > 0)
			log_warning("--memory-gbps has no effect: /sys/fs/resctrl offers no "
				    "mbm_total_bytes; mount resctrl, on a CPU that counts them");
		return 0;
	}
	rc = add(list, "memory", RESOURCE_MEMORY, err);
	if (rc >= 0)
		list->resources[rc].gbps = settings->memory_gbps;
	return MIN(rc, 0);
}

void
resource_list_free(struct resource_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		g_free(list->resources[i].path);
	g_clear_pointer(&list->by_name, g_hash_table_destroy);
}

int
resource_list_add_port(struct resource_list *list, const char *port, const struct nic *nic,
		       struct error *err)
{
	int index = resource_list_find(list, port);

	if (index >= 0)
		return 0;
	if (nic == NULL || nic->link_layer == LINK_LOOPBACK) {
		index = add(list, port, RESOURCE_PORT, err);
		return MIN(index, 0);
	}

	char name[NIC_NAME_SIZE + 16];
	const char *names[] = {name, nic->netdev, nic->pci};

	/* The ports of one RDMA device share its name and address, but not their load. */
	snprintf(name, sizeof(name), nic->rdma_port > 1 ? "%s:%u" : "%s", nic->name,
		 nic->rdma_port);
	for (size_t i = 0; i < ARRAY_SIZE(names) && index < 0; i++) {
		index = resource_list_find(list, names[i]);
		if (i > 0 && index >= 0 && list->resources[index].kind == RESOURCE_NIC)
			index = -1;
	}
	if (index < 0) {
		index = add(list, name, RESOURCE_NIC, err);
		if (index < 0)
			return index;
		list->resources[index].nic = *nic;
	}
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		add_name(list, names[i], index);
	add_name(list, port, index);
	return 0;
}

int
resource_list_set_speeds(struct resource_list *list, const struct throttle_settings *settings,
			 struct error *err)
{
	for (size_t i = 0; i < json_array_size(settings->nic_speeds); i++) {
		const char *text = text_at(settings->nic_speeds, i), *equals = strrchr(text, '=');
		char pattern[NIC_NAME_SIZE];
		bool matched = false;
		GHashTableIter names;
		void *name, *value;
		double gbps;

		if (equals == NULL || !read_gbps(equals + 1, &gbps))
			return error_set(err, EINVAL,
					 "--nic-speed \"%.200s\": write NIC=GBPS with a speed from "
					 "%g to %g, as in eth*=100",
					 text, GBPS_MIN, GBPS_MAX);
		snprintf(pattern, sizeof(pattern), "%.*s", (int)(equals - text), text);
		g_hash_table_iter_init(&names, list->by_name);
		while (g_hash_table_iter_next(&names, &name, &value)) {
			struct resource *resource = value;

			if (resource->kind == RESOURCE_NIC && fnmatch(pattern, name, 0) == 0) {
				resource->gbps = gbps;
				matched = true;
			}
		}
		/* Not an error: a NIC that has failed must not keep the daemon from starting. */
		if (!matched)
			log_warning("--nic-speed: no port has a NIC called \"%s\"", pattern);
	}
	return 0;
}
