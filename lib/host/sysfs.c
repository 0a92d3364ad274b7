/* SPDX-License-Identifier: BSD-3-Clause */
#include "host/sysfs.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct sysfs_path
sysfs_path(const char *root, const char *format, ...)
{
	struct sysfs_path path;
	size_t used;
	va_list arguments;

	TEXT_COPY(path.text, root != NULL ? root : "");
	used = strlen(path.text);
	va_start(arguments, format);
	vsnprintf(path.text + used, sizeof(path.text) - used, format, arguments);
	va_end(arguments);
	return path;
}

bool
sysfs_exists(const char *folder, const char *name)
{
	return access(sysfs_path(folder, "/%s", name).text, F_OK) == 0;
}

struct sysfs_text
sysfs_line(const char *folder, const char *name)
{
	struct sysfs_text line = {""};
	int fd = open(sysfs_path(folder, "/%s", name).text, O_RDONLY | O_CLOEXEC);
	size_t length;

	if (fd < 0)
		return line;
	length = read(fd, line.text, sizeof(line.text) - 1) > 0 ? strcspn(line.text, "\n") : 0;
	close(fd);
	while (length > 0 && isspace((unsigned char)line.text[length - 1]))
		length--;
	line.text[length] = '\0';
	return line;
}

int64_t
sysfs_integer(const char *folder, const char *name, int64_t otherwise)
{
	struct sysfs_text line = sysfs_line(folder, name);
	char *end;
	int64_t value = strtoll(line.text, &end, 0);

	return end > line.text ? value : otherwise;
}

struct sysfs_text
sysfs_link_name(const char *folder, const char *name)
{
	struct sysfs_text last = {""};
	char target[PATH_MAX] = "";

	if (readlink(sysfs_path(folder, "/%s", name).text, target, sizeof(target) - 1) > 0)
		TEXT_COPY(last.text, basename(target));
	return last;
}

static int
is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

struct sysfs_names
sysfs_names_read(const char *folder)
{
	struct sysfs_names names = {0};
	int count = scandir(folder, &names.entries, is_visible, versionsort);

	names.count = MAX(count, 0);
	return names;
}

void
sysfs_names_free(struct sysfs_names *names)
{
	for (size_t i = 0; i < names->count; i++)
		free(names->entries[i]);
	free(names->entries);
	*names = (struct sysfs_names){0};
}
