/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/hostlist.h"
#include "fabric/file_entries.h"

/* A line is a switch's name, then its addresses and its hosts' ports: "leaf1 10.0.0.1 n[1-4]:eth1".
 */

#define SEPARATORS " \t,"

struct listed_port {
	struct fabric_file *file;
	const char *name;
	uint32_t leaf;
};

static int
add_host(const char *node, void *context, struct error *err)
{
	const struct listed_port *port = context;

	return file_add_port(
		port->file,
		&(struct file_port){
			.node = node, .name = port->name, .rail = "", .leaf = port->leaf},
		err);
}

static int
add_item(struct fabric_file *file, uint32_t owner, char *item, struct error *err)
{
	int rc = file_add_address(file, item, owner, err);
	char *colon = strchr(item, ':');

	if (rc != 0)
		return MIN(rc, 0);
	/* A mistyped IPv6 address is no port, though a port's name may hold a colon: mlx5_0:1. */
	if (colon == NULL || colon == item || colon[1] == '\0' || strstr(item, "::") != NULL ||
	    item[strspn(item, "0123456789abcdefABCDEF:./")] == '\0')
		return error_set(
			err, EINVAL,
			"\"%.80s\" is neither an address nor HOSTS:PORT; write a line like "
			"\"leaf1 10.0.0.1 gpu[01-32]:eth1\"",
			item);
	*colon = '\0';
	return hostlist_expand(item, add_host, &(struct listed_port){file, colon + 1, owner}, err);
}

/* Cuts off the next word. A comma within a word of hosts, as in "a,b[1,3]:eth1", belongs to it. */
static char *
next_word(char **rest)
{
	char *word = *rest + strspn(*rest, SEPARATORS), *end = word + strcspn(word, " \t");
	char *comma = memchr(word, ',', end - word);

	if (*word == '\0')
		return NULL;
	if (comma != NULL) {
		char *colon = memchr(word, ':', end - word);
		bool is_v4 = word + strspn(word, "0123456789./") == comma;

		if (colon == NULL || is_v4)
			end = comma;
		else
			end = colon + strcspn(colon, SEPARATORS);
	}
	*rest = end + (*end != '\0');
	*end = '\0';
	return word;
}

static int
read_line(char *line, void *context, struct error *err)
{
	struct fabric_file *file = context;
	struct ip_address address;
	uint32_t owner;

	line[strcspn(line, "#")] = '\0';

	char *name = line + strspn(line, SEPARATORS), *rest = name + strcspn(name, SEPARATORS);

	if (*name == '\0')
		return 0;
	if (*rest != '\0')
		*rest++ = '\0';

	char *item = next_word(&rest);

	if (ip_parse(name, &address))
		return error_set(err, EINVAL, "%s is an address; put the switch's name first",
				 name);
	if (item == NULL)
		return error_set(err, EINVAL,
				 "\"%.80s\" has no addresses or ports; write a line like "
				 "\"leaf1 10.0.0.1 gpu[01-32]:eth1\"",
				 name);

	int rc = file_add_switch(file, name, &owner, err);

	for (; rc == 0 && item != NULL; item = next_word(&rest))
		rc = add_item(file, owner, item, err);
	return rc;
}

int
file_read_list(struct fabric_file *file, struct input *input, struct error *err)
{
	file->is_list = true;
	return file_read_lines(input, read_line, file, err);
}
