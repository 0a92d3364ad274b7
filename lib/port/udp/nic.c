/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/udp/nic.h"

#include <glib.h>
#include <limits.h>
#include <linux/sockios.h>
#include <string.h>

#include "host/ethtool_query.h"

/*
 * These stamp at the wire, into slots that all users of the port share. ptp4l takes a missing stamp
 * for a fault, so half are left to it. A VLAN or a bond hides its NIC's driver behind its own name.
 */
static const struct {
	const char *driver;
	unsigned int slots; /* the fewest of any model */
} wire_stampers[] = {{"bnxt_en", 1}, {"e1000e", 1}, {"i40e", 1}, {"ice", 16},
		     {"igb", 1},     {"igc", 4},    {"ixgbe", 1}};

static int
request(const struct udp_interface *interface, int fd, unsigned long call,
	struct hwtstamp_config *config)
{
	return udp_interface_ioctl(interface, fd, call,
				   &(struct ifreq){.ifr_data = (void *)config});
}

static struct ethtool_ts_info
read_offer(const struct udp_interface *interface, int fd)
{
	struct ethtool_ts_info offer = {.cmd = ETHTOOL_GET_TS_INFO};

	if (ethtool_query(fd, interface->name, &offer) != 0)
		offer = (struct ethtool_ts_info){.phc_index = -1};
	return offer;
}

/* Any mode but "off" stamps our packets too, and may be what ptp4l depends on. */
static int
widen(struct udp_nic *nic, const struct udp_interface *interface, int fd, bool tx, bool rx)
{
	struct hwtstamp_config wanted = nic->config;

	if (tx && wanted.tx_type == HWTSTAMP_TX_OFF)
		wanted.tx_type = HWTSTAMP_TX_ON;
	if (rx)
		wanted.rx_filter = HWTSTAMP_FILTER_ALL;
	if (memcmp(&wanted, &nic->config, sizeof(wanted)) == 0)
		return 0;

	int rc = request(interface, fd, SIOCSHWTSTAMP, &wanted);

	if (rc == 0)
		nic->config = wanted;
	return rc;
}

/* Sonde never sets a filter for PTP alone, so one that is set shows that ptp4l is running. */
static bool
latch_is_taken(const struct udp_nic *nic)
{
	return nic->yields_latch && nic->config.tx_type != HWTSTAMP_TX_OFF &&
	       nic->config.rx_filter != HWTSTAMP_FILTER_NONE &&
	       nic->config.rx_filter != HWTSTAMP_FILTER_ALL;
}

static int
switch_on(struct udp_nic *nic, const struct udp_interface *interface, int fd,
	  const struct ethtool_ts_info *offer, struct error *err)
{
	bool tx = offer->tx_types & 1U << HWTSTAMP_TX_ON;
	bool rx = offer->rx_filters & 1U << HWTSTAMP_FILTER_ALL;
	int rc = request(interface, fd, SIOCGHWTSTAMP, &nic->config);

	if (rc != 0)
		return error_errno(err, -rc, "cannot read how %s stamps, so it is left alone",
				   interface->name);
	/* The filter stays as it is too, since it is all that shows ptp4l to be there. */
	if (latch_is_taken(nic))
		return error_set(err, EBUSY,
				 "the NIC keeps one transmit stamp at a time, and that is left to "
				 "ptp4l; --stamps nic competes for it");
	rc = widen(nic, interface, fd, tx, rx);
	nic->tx = nic->config.tx_type != HWTSTAMP_TX_OFF;
	nic->rx = nic->config.rx_filter == HWTSTAMP_FILTER_ALL;
	if (rc == -EPERM)
		return error_set(
			err, EPERM,
			"switching on the NIC's stamps needs CAP_NET_ADMIN; grant that, or "
			"run `hwstamp_ctl -i %s -t 1 -r 1` as root",
			interface->name);
	if (rc != 0)
		return error_errno(err, -rc, "%s would not switch its stamps on", interface->name);
	if (!nic->tx || !nic->rx)
		return error_set(err, ENOTSUP, "the NIC cannot stamp every packet that it %s",
				 nic->tx ? "receives" : "sends");
	return 0;
}

static int
start(struct udp_nic *nic, const struct udp_interface *interface, int fd,
      const struct port_settings *settings, struct error *err)
{
	struct ethtool_ts_info offer = read_offer(interface, fd);
	struct ethtool_drvinfo driver = {.cmd = ETHTOOL_GDRVINFO};

	nic->phc_index = offer.phc_index;
	if (offer.phc_index < 0 || !(offer.so_timestamping & SOF_TIMESTAMPING_RAW_HARDWARE))
		return error_set(err, ENOTSUP,
				 "%s has no hardware stamps; `sonde doctor` lists the NICs that do",
				 interface->name);
	ethtool_query(fd, interface->name, &driver);
	if (strcmp(driver.driver, "ena") == 0)
		return error_set(err, ENOTSUP,
				 "ENA's clock allows too few reads to convert its stamps");
	nic->slots = UINT_MAX;
	for (size_t i = 0; i < ARRAY_SIZE(wire_stampers); i++) {
		if (strcmp(driver.driver, wire_stampers[i].driver) != 0)
			continue;
		nic->stamps_at_wire = true;
		if (wire_stampers[i].slots > 1)
			nic->slots = wire_stampers[i].slots / 2;
		else
			nic->yields_latch = settings->spec.stamps < STAMP_NIC;
	}

	int rc = phc_open(nic->phc_index, &nic->phc, err);

	if (rc != 0)
		return rc;

	struct foreign_clock clock = phc_clock(nic->phc);

	rc = correlator_create(&clock, &settings->clock, settings->max_wander_ppb_per_s,
			       &nic->correlator);
	if (rc != 0)
		return error_errno(err, -rc, "/dev/ptp%d does not run", nic->phc_index);
	return switch_on(nic, interface, fd, &offer, err);
}

void
udp_nic_open(struct udp_nic *nic, const struct udp_interface *interface, int fd,
	     const struct port_settings *settings)
{
	struct error err;

	*nic = (struct udp_nic){0};
	if (start(nic, interface, fd, settings, &err) != 0)
		g_strlcpy(nic->lack, err.text, sizeof(nic->lack));
	if (!nic->tx && !nic->rx)
		udp_nic_close(nic);
}

void
udp_nic_close(struct udp_nic *nic)
{
	g_clear_pointer(&nic->correlator, correlator_destroy);
	g_clear_pointer(&nic->phc, phc_close);
}

int
udp_nic_check(struct udp_nic *nic, const struct udp_interface *interface, int fd, struct error *err)
{
	if (nic->correlator == NULL)
		return 0;
	if (read_offer(interface, fd).phc_index != nic->phc_index)
		return error_set(err, ENODEV,
				 "%s has another clock now, as after a reset or a bond's failover",
				 interface->name);
	if (request(interface, fd, SIOCGHWTSTAMP, &nic->config) != 0)
		return 0;
	if (nic->tx && latch_is_taken(nic))
		return error_set(err, EBUSY, "a PTP daemon now needs the transmit stamps of %s",
				 interface->name);
	widen(nic, interface, fd, nic->tx, nic->rx);
	return 0;
}
