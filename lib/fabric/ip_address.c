/* SPDX-License-Identifier: BSD-3-Clause */
#include "fabric/ip_address.h"

#include <arpa/inet.h>

bool
ip_parse(const char *text, struct ip_address *address)
{
	struct in_addr v4;

	if (inet_pton(AF_INET, text, &v4) != 1)
		return inet_pton(AF_INET6, text, address->bytes) == 1;
	*address = ip_from_v4(&v4);
	return true;
}

struct ip_text
ip_text(const struct ip_address *address)
{
	struct ip_text written = {""};

	if (ip_is_v4(address))
		inet_ntop(AF_INET, &address->bytes[12], written.text, sizeof(written.text));
	else if (ip_is_set(address))
		inet_ntop(AF_INET6, address->bytes, written.text, sizeof(written.text));
	return written;
}

static int
read_address(const struct field *field, const json_t *json, void *member, struct error *err)
{
	if (json_is_null(json) || ip_parse(json_string_value(json) ?: "", member))
		return 0;
	return error_set(err, EINVAL, "\"%s\" must be an IPv4 or IPv6 address", field->name);
}

static json_t *
write_address(const void *member)
{
	return ip_is_set(member) ? json_string(ip_text(member).text) : json_null();
}

const struct field_codec ip_address_codec = {read_address, write_address};
