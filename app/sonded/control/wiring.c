/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/control/wiring.h"

#include "sonded/services/chrony_feed.h"
#include "sonded/services/discovery.h"
#include "sonded/services/feature_file.h"
#include "sonded/services/health/check_service.h"
#include "sonded/services/health/diagnose_service.h"
#include "sonded/services/health/flap_service.h"
#include "sonded/services/journal_service.h"
#include "sonded/services/key_reload.h"
#include "sonded/services/map/tier_service.h"
#include "sonded/services/matrix/matrix_prober.h"
#include "sonded/services/matrix/matrix_service.h"
#include "sonded/services/matrix/transfer_service.h"
#include "sonded/services/metrics.h"
#include "sonded/services/overview/fleet_feed.h"
#include "sonded/services/overview/fleet_service.h"
#include "sonded/services/overview/incident_service.h"
#include "sonded/services/overview/standing.h"
#include "sonded/services/overview/trouble_service.h"
#include "sonded/services/query_socket.h"
#include "sonded/services/quorum_service.h"
#include "sonded/services/reload.h"
#include "sonded/services/route_service.h"
#include "sonded/services/scheduler/load_journal.h"
#include "sonded/services/scheduler/place_service.h"
#include "sonded/services/supervisor.h"
#include "sonded/services/zmq_service.h"

void
daemon_wire(struct daemon *daemon)
{
	const struct setup *setup = &daemon->setup;
	struct services *services = &daemon->services;

	*services = (struct services){setup, .queries.setup = setup};
	daemon->journal = (struct journal_io){setup, .on_record = services_on_record, services};
	daemon->plane = (struct dataplane){setup, .on_ports_changed = services_ports_changed,
					   services, .core_claims_fd = -1};
}

int
daemon_start_services(struct daemon *daemon, struct error *err)
{
	struct services *services = &daemon->services;
	struct journal_io *journal = &daemon->journal;
	struct dataplane *plane = &daemon->plane;
	struct channel *channel = daemon->channel;
	struct node *node = daemon->node;
	struct subscriptions *subscriptions;
	struct cable_watch *cables;
	struct map_service *maps;
	struct incident_keeper *keeper;
	struct inquiries *inquiries;
	struct overview *overview;
	struct discovery *discovery;
	struct scheduler *scheduler;
	struct telemetry *telemetry;
	struct port_watch *watch;
	int rc;

	if ((rc = remote_start(services, channel, &daemon->remote, err)) < 0 ||
	    (rc = key_reload_start(services, &daemon->setup, channel, err)) < 0 ||
	    (rc = discovery_start(services, &daemon->setup, node, plane, &discovery, err)) < 0 ||
	    (rc = reload_start(services, discovery, err)) < 0)
		return rc;
	quorum_service_start(services, node, daemon->remote);
	watch = port_watch_start(services, node, channel, plane, journal);
	if ((rc = flap_service_start(services, plane, port_watch_monitor(watch), err)) < 0 ||
	    (rc = check_service_start(services, plane, watch, daemon->remote, err)) < 0)
		return rc;
	if ((rc = cable_watch_start(services, plane, watch, &cables, err)) < 0)
		return rc;
	route_service_start(services, node, channel, plane, journal, cables);
	overview = overview_start(services, node, channel);
	inquiries = inquiries_start(services, overview, daemon->remote);
	if ((rc = map_service_start(services, overview, inquiries, &maps, err)) < 0)
		return rc;
	keeper = incident_keeper_start(services, daemon->remote, journal);
	incident_service_start(services, keeper, daemon->remote, journal);
	standing_start(services, overview, daemon->remote,
		       diagnoser_start(services->setup, overview, maps), keeper, journal);
	diagnose_service_start(services, node, watch, inquiries);
	tier_service_start(services, overview, maps);
	place_service_start(services, overview, inquiries, maps);
	fleet_service_start(services, overview, inquiries);
	trouble_service_start(services, overview);
	subscriptions = subscriptions_start(services);
	matrix_prober_start(services, node, channel, plane);
	matrix_service_start(services, daemon->remote);
	telemetry = telemetry_start(services, node, channel, plane, journal);
	if ((rc = journal_service_start(services, journal, err)) < 0 ||
	    (rc = fleet_feed_start(services, node, daemon->remote, subscriptions, err)) < 0 ||
	    (rc = scheduler_start(services, node, plane, watch, subscriptions, daemon->publisher,
				  daemon->remote, &scheduler, err)) < 0 ||
	    (rc = supervisor_start(services, node, err)) < 0)
		return rc;
	load_journal_start(services, scheduler, journal);
	transfer_service_start(services, node, plane, scheduler);
	if ((rc = metrics_start(services, telemetry, scheduler, overview, err)) < 0 ||
	    (rc = feature_file_start(services, node, daemon->remote, err)) < 0 ||
	    (rc = chrony_feed_start(services, node, daemon->remote, err)) < 0)
		return rc;
	/*
	 * The servers come last, so that their clients go before what they use. Once the socket
	 * exists, everything else is up.
	 */
	rc = zmq_service_start(services, err);
	return rc < 0 ? rc : query_socket_start(services, err);
}
