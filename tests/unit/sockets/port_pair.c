/* SPDX-License-Identifier: BSD-3-Clause */
#include "port_pair.h"

#include <criterion/criterion.h>
#include <poll.h>

#include "emulator.h"
#include "port/port_driver.h"

#define PATIENCE_NS (30 * NS_PER_S)

struct port_settings
pair_settings(enum transport transport, const char *device)
{
	struct port_settings settings = {
		.spec = {.gid_index = -1, .tx_allowance_ns = -1, .stamps = STAMP_USER},
		.clock = {.offset_ns = 7 * NS_PER_S, .rate_error = 40e-6},
		.max_wander_ppb_per_s = 100,
		.paths = 4,
		.payload_bytes = PAIR_PAYLOAD_BYTES,
		.sleeps = true,
	};

	if (transport == TRANSPORT_UDP)
		skip_if_sockets_are_emulated();
	port_spec_set_device(&settings.spec, transport, device);
	return settings;
}

void
pair_open(struct port_pair *pair, const struct port_settings *settings)
{
	struct port_status status;
	struct error err;

	for (int i = 0; i < 2; i++)
		cr_assert_eq(port_open(settings, &pair->ports[i], &err), 0, "%s", err.text);
	for (int i = 0; i < 2; i++) {
		cr_assert_eq(port_check(pair->ports[!i], &status, &err), 0, "%s", err.text);
		cr_assert_eq(
			port_route_open(pair->ports[i], &status.address, &pair->routes[i], &err), 0,
			"%s", err.text);
	}
}

void
pair_close(struct port_pair *pair)
{
	for (int i = 0; i < 2; i++) {
		if (pair->routes[i] != NULL)
			port_route_close(pair->ports[i], pair->routes[i]);
		port_close(pair->ports[i]);
	}
	*pair = (struct port_pair){0};
}

static int64_t
now_ns(const struct port_pair *pair)
{
	return local_clock_now(&pair->ports[0]->settings.clock);
}

bool
pair_send(struct port_pair *pair, int from, uint16_t path, struct trip *trip)
{
	uint64_t payload[PAIR_PAYLOAD_BYTES / sizeof(uint64_t)] = {++pair->serial};
	struct packet_out packet = {pair->routes[from], payload, pair->serial, sizeof(payload),
				    path};

	*trip = (struct trip){.serial = pair->serial, .before_ns = now_ns(pair)};
	return port_send(pair->ports[from], &packet, 1) == 0;
}

static void
sleep_on(struct port *port)
{
	struct pollfd wait = {.fd = port_wait_fd(port), .events = POLLIN};
	int64_t wait_ns = port_prepare_wait(port);
	struct timespec timeout = ns_timespec(MIN(wait_ns, PATIENCE_NS));

	ppoll(&wait, 1, &timeout, NULL);
	port_finish_wait(port, wait.revents != 0);
}

static uint64_t
stamps_lost(const struct port *port)
{
	return port_count(port, PORT_TX_STAMP_MISSING) + port_count(port, PORT_TX_STAMP_STALE) +
	       port_count(port, PORT_STAMP_ACROSS_STEP);
}

void
pair_finish(struct port_pair *pair, int from, struct trip *trip)
{
	struct port *sender = pair->ports[from], *receiver = pair->ports[!from];
	struct packet_sent sent[PACKET_BURST];
	struct packet_in packets[PACKET_BURST];
	int64_t deadline_ns = now_ns(pair) + PATIENCE_NS;
	uint64_t lost = stamps_lost(sender);
	unsigned int count;

	while ((count = port_collect_stamps(sender, sent)) == 0 && stamps_lost(sender) == lost) {
		cr_assert_lt(now_ns(pair), deadline_ns, "no stamp, and no count of its loss");
		sleep_on(sender);
	}
	if (count > 0) {
		cr_assert(count == 1 && sent[0].cookie == trip->serial);
		trip->tx = sent[0].stamp;
	}
	do {
		cr_assert_lt(now_ns(pair), deadline_ns, "the packet never came");
		sleep_on(receiver);
	} while ((count = port_receive(receiver, packets)) == 0);
	cr_assert(count == 1 && packets[0].length == PAIR_PAYLOAD_BYTES &&
		  memcmp(packets[0].payload, &trip->serial, sizeof(trip->serial)) == 0);
	trip->rx = packets[0].stamp;
	trip->hop_limit = packets[0].hop_limit;
	trip->after_ns = now_ns(pair);
}

struct trip
pair_trip(struct port_pair *pair, int from)
{
	struct trip trip;

	cr_assert(pair_send(pair, from, pair->serial / 2 % 4, &trip));
	pair_finish(pair, from, &trip);
	return trip;
}

static int
exchange_and_check(struct port_pair *pair, int64_t start_ns, struct port_status *status,
		   struct error *err)
{
	cr_assert_lt(now_ns(pair), start_ns + PATIENCE_NS, "it has stamps from %s and %s",
		     stamp_source_names[status->tx_stamps], stamp_source_names[status->rx_stamps]);
	pair_trip(pair, 0);
	pair_trip(pair, 1);
	nanosleep(&(struct timespec){.tv_nsec = NS_PER_MS}, NULL);
	return port_check(pair->ports[0], status, err);
}

struct port_status
pair_settle(struct port_pair *pair, enum stamp_source tx, enum stamp_source rx)
{
	struct port_status status = {0}, other;
	int64_t start_ns = now_ns(pair);
	struct error err;

	do {
		cr_assert_eq(exchange_and_check(pair, start_ns, &status, &err), 0, "%s", err.text);
		cr_assert_eq(port_check(pair->ports[1], &other, &err), 0, "%s", err.text);
	} while (status.tx_stamps != tx || status.rx_stamps != rx || other.tx_stamps != tx ||
		 other.rx_stamps != rx);
	return status;
}

int
pair_await_failure(struct port_pair *pair, struct error *err)
{
	struct port_status status = {0};
	int64_t start_ns = now_ns(pair);
	int rc;

	do
		rc = exchange_and_check(pair, start_ns, &status, err);
	while (rc == 0);
	return rc;
}
