/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/transfer/transfer.h"

#include <glib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/nanotime.h"
#include "base/thread.h"
#include "port/transfer/carrier.h"

/* The poll cores and the control core come first, or the test would spoil their work. */
#define STREAM_NICENESS 5

int
transfer_open(const struct transfer_settings *settings, struct transfer **opened, struct error *err)
{
	const struct carrier *carrier =
		settings->spec.transport == TRANSPORT_VERBS ? &rdma_carrier : &tcp_carrier;
	struct transfer *transfer = g_malloc0(carrier->bytes);
	int rc;

	transfer->carrier = carrier;
	transfer->settings = *settings;
	memcpy(&transfer->own.address, &settings->address, sizeof(transfer->own.address));
	rc = carrier->open(transfer, err);
	if (rc < 0)
		transfer_close(transfer);
	else
		*opened = transfer;
	return rc;
}

void
transfer_close(struct transfer *transfer)
{
	if (transfer != NULL)
		transfer->carrier->close(transfer);
	g_free(transfer);
}

char *
transfer_contact(const struct transfer *transfer)
{
	return g_base64_encode((const guchar *)&transfer->own, sizeof(transfer->own));
}

static void
start_threads(struct transfer *transfer, void *(*run)(void *stream))
{
	for (unsigned int i = 0; i < transfer->settings.streams; i++) {
		struct stream *stream = &transfer->streams[i];
		struct error err;
		int rc;

		*stream = (struct stream){transfer, i};
		rc = thread_start(&stream->thread, "sonde-stream", run, stream, &err);
		stream->started = rc == 0;
		if (rc < 0)
			stream->rc = error_set(&stream->err, -rc, "%s", err.text);
	}
}

static void *
connect_stream(void *context)
{
	struct stream *stream = context;

	stream->rc = stream->transfer->carrier->connect(stream);
	return NULL;
}

void
transfer_connect(struct transfer *transfer, const char *contact, int64_t timeout_ns,
		 const atomic_bool *cancelled)
{
	struct stream *first = transfer->streams;
	size_t bytes;
	g_autofree guchar *decoded = g_base64_decode(contact, &bytes);

	if (bytes == sizeof(transfer->peer))
		memcpy(&transfer->peer, decoded, bytes);
	transfer->cancelled = cancelled;
	transfer->ends_ns = clock_ns(CLOCK_MONOTONIC) + timeout_ns;
	if (transfer->peer.address.kind == transfer->own.address.kind)
		start_threads(transfer, connect_stream);
	else
		first->rc = error_set(&first->err, EPROTO, "the two ports differ in transport");
}

/* Returns as the carrier's `pump` does. */
static int
pump_until(struct stream *stream, int64_t until_ns)
{
	const struct transfer *transfer = stream->transfer;
	int rc = 0;

	while (rc == 0 && clock_ns(CLOCK_MONOTONIC) < until_ns)
		rc = *transfer->cancelled ? error_set(&stream->err, ECANCELED, "it was cancelled")
					  : transfer->carrier->pump(stream);
	return rc;
}

static int
measure(struct stream *stream)
{
	const struct transfer *transfer = stream->transfer;
	const struct carrier *carrier = transfer->carrier;
	int rc = pump_until(stream, transfer->measure_from_ns);
	uint64_t bytes = carrier->count_delivered_bytes(stream);
	int64_t from_ns = clock_ns(CLOCK_MONOTONIC);

	rc = rc ?: pump_until(stream, transfer->measure_until_ns);
	bytes = carrier->count_delivered_bytes(stream) - bytes;
	stream->result.gbps = 8.0 * bytes / MAX(clock_ns(CLOCK_MONOTONIC) - from_ns, NS_PER_MS);
	return rc;
}

static void *
run_stream(void *context)
{
	struct stream *stream = context;
	const struct transfer *transfer = stream->transfer;
	int64_t began_ns = clock_ns(CLOCK_MONOTONIC),
		cpu_ns = transfer->carrier->count_cpu_ns(stream);
	int rc;

	setpriority(PRIO_PROCESS, gettid(), getpriority(PRIO_PROCESS, gettid()) + STREAM_NICENESS);
	rc = transfer->settings.sends ? measure(stream) : 0;
	rc = rc ?: pump_until(stream, transfer->ends_ns);
	stream->rc = MIN(rc, 0);
	stream->result.cpu_ratio = (double)(transfer->carrier->count_cpu_ns(stream) - cpu_ns) /
				   MAX(clock_ns(CLOCK_MONOTONIC) - began_ns, 100 * NS_PER_MS);
	if (transfer->carrier->hang_up != NULL)
		transfer->carrier->hang_up(stream);
	return NULL;
}

void
transfer_run(struct transfer *transfer, struct transfer_span span, const atomic_bool *cancelled)
{
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	transfer->cancelled = cancelled;
	transfer->measure_from_ns = now_ns + span.warm_up_ns;
	transfer->measure_until_ns = transfer->measure_from_ns + span.measured_ns;
	transfer->ends_ns = now_ns + span.whole_ns;
	start_threads(transfer, run_stream);
}

int
transfer_wait(struct transfer *transfer, struct transfer_result *result, struct error *err)
{
	int rc = 0;

	*result = (struct transfer_result){0};
	for (unsigned int i = 0; i < transfer->settings.streams; i++) {
		struct stream *stream = &transfer->streams[i];

		if (stream->started)
			pthread_join(stream->thread, NULL);
		stream->started = false;
		result->gbps += stream->result.gbps;
		result->cpu_ratio += stream->result.cpu_ratio / transfer->settings.streams;
		if (rc == 0 && stream->rc < 0) {
			rc = stream->rc;
			*err = stream->err;
		}
	}
	if (transfer->carrier->stop_listening != NULL)
		transfer->carrier->stop_listening(transfer);
	return rc;
}
