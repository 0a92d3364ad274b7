/* SPDX-License-Identifier: BSD-3-Clause */
#include "render/csv_writer.h"

#include <string.h>

#include "render/table.h"

void
csv_print_header(FILE *out, const char *const *fields)
{
	for (; *fields; fields++) {
		for (const char *at = *fields; *at; at++)
			fputc(*at == '.' ? '_' : *at, out);
		fputc(fields[1] ? ',' : '\n', out);
	}
}

static void
print_text(FILE *out, const char *text)
{
	const char *quote = strpbrk(text, ",;\"\r\n\t") ? "\"" : "";

	fputs(quote, out);
	if (strspn(text + strspn(text, " "), "=+-@\t\r") > 0)
		fputc('\'', out);
	for (; *text; text++) {
		bool is_c1 = *text == '\xc2' && (unsigned char)text[1] >= 0x80 &&
			     (unsigned char)text[1] < 0xa0;
		unsigned char byte = *(text += is_c1);

		/* Spelt as in the journal, so that names stay distinct and drive no terminal. */
		if (is_c1 || (byte < ' ' && byte != '\t' && byte != '\n') || byte == 0x7f)
			fprintf(out, "\\u%04x", byte);
		else if (byte == '"')
			fputs("\"\"", out);
		else
			fputc(byte, out);
	}
	fputs(quote, out);
}

void
csv_print_row(FILE *out, const char *const *fields, const json_t *row)
{
	for (; *fields; fields++) {
		const json_t *value = reply_field(row, *fields);

		if (json_is_string(value))
			print_text(out, json_string_value(value));
		else if (json_is_number(value) || json_is_boolean(value))
			json_dumpf(value, out, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
		fputc(fields[1] ? ',' : '\n', out);
	}
}
