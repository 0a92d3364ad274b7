/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Every file goes through expat, which knows encodings and comments and gives an error's line.
 * hwloc's own parser does not, so it is handed the same tags again in the plainest form.
 */
#include <expat.h>
#include <glib.h>
#include <hwloc.h>
#include <stdlib.h>
#include <string.h>

#include "host/topology_source.h"

/* Expat 2.9 prefers its 64-bit positions, which older ones lack and no file of ours needs. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#define FILE_MIB_MAX 16
#define FILE_BYTES_MAX ((size_t)FILE_MIB_MAX << 20)
#define NESTING_MAX 64
#define OS_INDEX_MAX 1000000

struct file_reader {
	XML_Parser parser;
	struct error *err;
	int rc;
	int nesting;
	bool has_root;
	struct device_list *hwloc, *nccl_list;
	struct nccl_reader nccl; /* has a list if this is NCCL's format */
	FILE *plain;             /* else receives the tags for hwloc */
};

static void
write_escaped(FILE *out, const char *text, size_t length)
{
	for (size_t i = 0; i < length; i++) {
		static const char special[] = "<>&\"";
		static const char *const entities[] = {"&lt;", "&gt;", "&amp;", "&quot;"};
		const char *found = memchr(special, text[i], sizeof(special) - 1);

		if (found != NULL)
			fputs(entities[found - special], out);
		else
			fputc(text[i], out);
	}
}

static void
write_attribute(FILE *out, const char *name, const char *value)
{
	fprintf(out, " %s=\"", name);
	write_escaped(out, value, strlen(value));
	fputc('"', out);
}

/* Checks a tag and passes it on, to the NCCL reader or to the text for hwloc. */
static int
take_tag(struct file_reader *reader, const char *tag, const char **attributes)
{
	static const char *const sets[][2] = {{"cpuset", "complete_cpuset"},
					      {"nodeset", "complete_nodeset"}};
	const char *type = xml_attribute(attributes, "type");
	const char *index = xml_attribute(attributes, "os_index");
	bool is_object = strcmp(tag, "object") == 0;
	struct error *err = reader->err;
	hwloc_obj_type_t known;

	if (reader->nesting > NESTING_MAX)
		return error_set(err, EINVAL, "tags are nested over %d deep", NESTING_MAX);
	/* hwloc's reader of CPU masks aborts the process on one that starts with a comma. */
	for (const char **pair = attributes; pair[0] != NULL; pair += 2)
		if (pair[1][0] == ',' &&
		    (strstr(pair[0], "set") != NULL || strcmp(pair[0], "affinity") == 0))
			return error_set(err, EINVAL, "%.40s starts with a comma; remove that",
					 pair[0]);
	if (reader->nccl.list != NULL)
		return nccl_reader_open_tag(&reader->nccl, tag, attributes, err);

	/* hwloc keeps these numbers in bitmaps, so a wild one would cost it gigabytes. */
	if (is_object && hwloc_type_sscanf(type, &known, NULL, 0) >= 0 &&
	    (known == HWLOC_OBJ_PU || known == HWLOC_OBJ_NUMANODE) &&
	    (index[0] == '\0' || strtoul(index, NULL, 10) > OS_INDEX_MAX))
		return error_set(err, EINVAL, "a %.20s needs an os_index from 0 to %d", type,
				 OS_INDEX_MAX);

	fprintf(reader->plain, "<%s", tag);
	for (const char **pair = attributes; pair[0] != NULL; pair += 2)
		write_attribute(reader->plain, pair[0], pair[1]);
	/* Files written by hand leave out the second of each pair, and hwloc 2.9 then crashes. */
	for (size_t i = 0; i < ARRAY_SIZE(sets) && is_object; i++)
		if (xml_attribute(attributes, sets[i][0])[0] != '\0' &&
		    xml_attribute(attributes, sets[i][1])[0] == '\0')
			write_attribute(reader->plain, sets[i][1],
					xml_attribute(attributes, sets[i][0]));
	fputc('>', reader->plain);
	return 0;
}

static void
stop_on_failure(struct file_reader *reader, int rc)
{
	if (rc == 0 && (size_t)ftell(reader->plain) > 2 * FILE_BYTES_MAX)
		rc = error_set(reader->err, EINVAL, "its entities expand to over %d MiB",
			       2 * FILE_MIB_MAX);
	reader->rc = rc;
	if (rc < 0)
		XML_StopParser(reader->parser, XML_FALSE);
}

static void
on_open(void *context, const char *tag, const char **attributes)
{
	struct file_reader *reader = context;
	int rc = 0;

	/* The root tells the format. */
	if (reader->nesting++ == 0) {
		bool is_nccl = strcmp(tag, "system") == 0;

		reader->has_root = true;
		if (!is_nccl && strcmp(tag, "topology") != 0) {
			rc = error_set(reader->err, EINVAL,
				       "it starts with <%.40s>, where hwloc XML has <topology> and "
				       "NCCL XML has <system>",
				       tag);
		} else if ((is_nccl ? reader->nccl_list : reader->hwloc)->filled) {
			rc = error_set(reader->err, EINVAL,
				       "it is a second %s file; give at most one of each format",
				       is_nccl ? "NCCL" : "hwloc");
		} else if (is_nccl) {
			reader->nccl.list = reader->nccl_list;
			reader->nccl.list->filled = true;
		}
	}
	stop_on_failure(reader, rc < 0 ? rc : take_tag(reader, tag, attributes));
}

static void
on_close(void *context, const char *tag)
{
	struct file_reader *reader = context;

	reader->nesting--;
	/* An empty tag is closed even after the parser has been stopped. */
	if (reader->rc < 0)
		return;
	if (reader->nccl.list != NULL)
		stop_on_failure(reader, nccl_reader_close_tag(&reader->nccl, tag, reader->err));
	else
		fprintf(reader->plain, "</%s>", tag);
}

static void
on_text(void *context, const char *text, int length)
{
	struct file_reader *reader = context;

	write_escaped(reader->plain, text, length);
	stop_on_failure(reader, reader->rc);
}

static bool
feed(struct file_reader *reader, const char *text, size_t length)
{
	XML_ParserReset(reader->parser, NULL);
	XML_SetUserData(reader->parser, reader);
	XML_SetElementHandler(reader->parser, on_open, on_close);
	XML_SetCharacterDataHandler(reader->parser, on_text);
	return XML_Parse(reader->parser, text, (int)length, XML_TRUE) == XML_STATUS_OK;
}

static int
parse(struct file_reader *reader, const char *path, const char *text, size_t length)
{
	XML_Parser parser = reader->parser;
	struct error *err = reader->err;
	unsigned long lines_skipped = 0;

	if (feed(reader, text, length))
		return 0;
	/* Publishers put their licence above the XML declaration, though XML forbids it. */
	if (XML_GetErrorCode(parser) == XML_ERROR_MISPLACED_XML_PI && !reader->has_root) {
		size_t skipped = XML_GetCurrentByteIndex(parser);

		lines_skipped = XML_GetCurrentLineNumber(parser) - 1;
		if (feed(reader, text + skipped, length - skipped))
			return 0;
	}
	if (reader->rc == 0)
		reader->rc = error_set(err, EINVAL,
				       "%s; give whole XML, from lstopo or NCCL_TOPO_DUMP_FILE",
				       XML_ErrorString(XML_GetErrorCode(parser)));
	return error_set(err, -reader->rc, "%s:%lu: %s", path,
			 lines_skipped + XML_GetCurrentLineNumber(parser), err->text);
}

static int
read_whole(const char *path, char text[FILE_BYTES_MAX + 1], size_t *length, struct error *err)
{
	FILE *file = fopen(path, "re");
	int rc = 0;

	if (file == NULL)
		return error_set(err, EINVAL, "cannot open the topology %s: %s", path,
				 strerror(errno));
	*length = fread(text, 1, FILE_BYTES_MAX + 1, file);
	if (ferror(file))
		rc = error_set(err, EINVAL, "cannot read %s: %s", path, strerror(errno));
	else if (*length > FILE_BYTES_MAX)
		rc = error_set(err, EINVAL, "%s is over %d MiB, which no host's topology is", path,
			       FILE_MIB_MAX);
	fclose(file);
	return rc;
}

int
topology_read_file(const char *path, struct device_list *hwloc, struct device_list *nccl,
		   struct error *err)
{
	char *text = g_try_malloc(FILE_BYTES_MAX + 1), *plain = NULL;
	size_t length = 0, plain_bytes;
	struct file_reader reader = {
		.parser = XML_ParserCreate(NULL),
		.plain = open_memstream(&plain, &plain_bytes),
		.err = err,
		.hwloc = hwloc,
		.nccl_list = nccl,
	};
	int rc = text != NULL && reader.parser != NULL && reader.plain != NULL
			 ? read_whole(path, text, &length, err)
			 : error_no_memory(err);

	if (rc == 0)
		rc = parse(&reader, path, text, length);
	g_free(text);
	if (reader.plain != NULL && fclose(reader.plain) != 0)
		rc = error_no_memory(err);
	if (rc == 0 && reader.nccl.list == NULL &&
	    (rc = topology_read_hwloc(plain, hwloc, err)) < 0)
		error_set(err, -rc, "%s: %s", path, err->text);
	free(plain);
	XML_ParserFree(reader.parser);
	return rc;
}
