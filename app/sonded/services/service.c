/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/service.h"

#include "base/vector.h"

void
services_add(struct services *services, const struct service *service)
{
	*APPEND(services->all, services->count) = *service;
}

void
services_stop(struct services *services)
{
	while (services->count > 0) {
		const struct service *service = &services->all[--services->count];

		service->stop(service->state);
	}
	g_clear_pointer(&services->all, g_free);
	queries_free(&services->queries);
}

void
services_tick(struct services *services, int64_t now_ns)
{
	FOR_EACH(service, services->all, services->count)
		if (service->tick != NULL)
			service->tick(service->state, now_ns);
}

void
services_ports_changed(void *context)
{
	const struct services *services = context;

	FOR_EACH(service, services->all, services->count)
		if (service->ports_changed != NULL)
			service->ports_changed(service->state);
}

void
services_on_record(void *context, json_t *record)
{
	const struct services *services = context;

	FOR_EACH(service, services->all, services->count)
		if (service->on_record != NULL)
			service->on_record(service->state, record);
}

enum message_outcome
services_on_message(struct services *services, const json_t *message)
{
	enum message_outcome outcome = MESSAGE_UNKNOWN_TYPE;

	FOR_EACH(service, services->all, services->count)
		if (service->on_message != NULL && outcome == MESSAGE_UNKNOWN_TYPE)
			outcome = service->on_message(service->state, message);
	return outcome;
}

void
services_on_hang_up(const struct services *services)
{
	FOR_EACH(service, services->all, services->count)
		if (service->on_hang_up != NULL)
			service->on_hang_up(service->state);
}

void
services_describe(const struct services *services, json_t *telemetry)
{
	FOR_EACH(service, services->all, services->count)
		if (service->describe != NULL)
			service->describe(service->state, telemetry);
}
