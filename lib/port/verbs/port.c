/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/verbs/port.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <glib.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/util.h"
#include "host/nic_watch.h"

#define QUEUE_KEY 0x534f4e44 /* "SOND". With the top bit set it would need privilege. */

static int
explain(const struct verbs_port *verbs, int code, const char *thing, struct error *err)
{
	if (code == ENOMEM || code == EPERM)
		return error_errno(
			err, code,
			"cannot make %s on %s, most often for lack of locked memory (run "
			"`ulimit -l unlimited`, or set LimitMEMLOCK=infinity)",
			thing, verbs->device.name);
	return error_errno(err, code, "cannot make %s on %s (`rdma resource` shows what uses it)",
			   thing, verbs->device.name);
}

static void
open_clock(struct verbs_port *verbs)
{
	const struct port_settings *settings = &verbs->port.settings;
	struct foreign_clock clock;

	if (verbs_clock_open(&verbs->clock, &verbs->device, &clock, &verbs->lack) != 0)
		return;
	if (correlator_create(&clock, &settings->clock, settings->max_wander_ppb_per_s,
			      &verbs->correlator) != 0)
		error_set(&verbs->lack, ENOTSUP, "the clock of %s cannot be read",
			  verbs->device.name);
	else
		error_set(&verbs->lack, ENOTSUP,
			  "%s offers completion stamps, but gave none that fit its clock",
			  verbs->device.name);
}

/* Without stamps the queue is plain: Soft-RoCE's extended one runs past its end in rdma-core 44. */
static int
create_queue(struct verbs_port *verbs, int depth, struct ibv_comp_channel *channel,
	     struct verbs_queue *queue, struct error *err)
{
	/* Raw ticks only: what a "wall clock" stamp holds differs between firmware modes. */
	struct ibv_cq_init_attr_ex stamping = {
		.cqe = depth,
		.channel = channel,
		.wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP,
	};

	if (verbs->correlator != NULL)
		queue->extended = ibv_create_cq_ex(verbs->device.context, &stamping);
	if (verbs->correlator != NULL && queue->extended == NULL && errno == EOPNOTSUPP) {
		error_set(&verbs->lack, ENOTSUP, "%s will not stamp completions",
			  verbs->device.name);
		g_clear_pointer(&verbs->correlator, correlator_destroy);
	}
	if (verbs->correlator != NULL)
		queue->plain = ibv_cq_ex_to_cq(queue->extended);
	else
		queue->plain = ibv_create_cq(verbs->device.context, depth, NULL, channel, 0);
	return queue->plain != NULL ? 0 : explain(verbs, errno, "a completion queue", err);
}

static int
create_queues(struct verbs_port *verbs, struct error *err)
{
	if (verbs->port.settings.sleeps) {
		verbs->channel = ibv_create_comp_channel(verbs->device.context);
		if (verbs->channel == NULL || fcntl(verbs->channel->fd, F_SETFL, O_NONBLOCK) != 0)
			return explain(verbs, errno, "a completion channel", err);
	}

	int rc = create_queue(verbs, VERBS_SEND_DEPTH, NULL, &verbs->sends, err);

	if (rc != 0)
		return rc;
	rc = create_queue(verbs, VERBS_RECEIVE_DEPTH, verbs->channel, &verbs->arrivals, err);
	/* Some EFA devices have no interrupts. */
	if (rc == -EOPNOTSUPP && verbs->channel != NULL) {
		g_clear_pointer(&verbs->channel, ibv_destroy_comp_channel);
		rc = create_queue(verbs, VERBS_RECEIVE_DEPTH, NULL, &verbs->arrivals, err);
	}
	if (rc == 0 && verbs->channel != NULL) {
		ibv_req_notify_cq(verbs->arrivals.plain, 0);
		verbs->port.wait_fd = verbs->channel->fd;
	}
	return rc;
}

static int
register_memory(struct verbs_port *verbs, struct error *err)
{
	unsigned int payload_bytes = verbs->port.settings.payload_bytes;
	unsigned int mtu_bytes = verbs_device_mtu_bytes(&verbs->device);
	size_t page_bytes = sysconf(_SC_PAGESIZE);

	if (payload_bytes > mtu_bytes)
		return error_set(err, EMSGSIZE,
				 "the MTU of %s is %u, so --probe-size can be no more",
				 verbs->device.name, mtu_bytes);
	verbs->slot_bytes = roundup(VERBS_HEADER_BYTES + payload_bytes, CACHE_LINE_BYTES);

	size_t bytes = (VERBS_SEND_DEPTH + VERBS_RECEIVE_DEPTH) * verbs->slot_bytes +
		       (1 + VERBS_LARGE_BUFFERS) * mtu_bytes;

	verbs->memory = aligned_alloc(page_bytes, roundup(bytes, page_bytes));
	if (verbs->memory == NULL)
		return error_no_memory(err);
	verbs->domain = ibv_alloc_pd(verbs->device.context);
	if (verbs->domain == NULL)
		return explain(verbs, errno, "a protection domain", err);
	verbs->region = ibv_reg_mr(verbs->domain, verbs->memory, bytes, IBV_ACCESS_LOCAL_WRITE);
	return verbs->region != NULL ? 0 : explain(verbs, errno, "a memory region", err);
}

static struct ibv_qp *
create_pair(const struct verbs_port *verbs, bool receives)
{
	struct ibv_qp_init_attr wanted = {
		.send_cq = verbs->sends.plain,
		.recv_cq = verbs->arrivals.plain,
		.cap = {VERBS_SEND_DEPTH, receives ? VERBS_RECEIVE_DEPTH : 1, .max_send_sge = 1,
			.max_recv_sge = 2},
		.qp_type = IBV_QPT_UD,
	};

	if (verbs->sends_inline)
		wanted.cap.max_inline_data = verbs->port.settings.payload_bytes;
	return ibv_create_qp(verbs->domain, &wanted);
}

static int
start_pair(struct verbs_port *verbs, struct error *err)
{
	bool first = verbs->pair_count == 0;
	struct ibv_qp *pair = create_pair(verbs, first);
	struct ibv_qp_attr state = {
		.qp_state = IBV_QPS_INIT,
		.qkey = QUEUE_KEY,
		.pkey_index = verbs->device.pkey_index,
		.port_num = verbs->device.number,
	};

	/* Only trying tells how much a device takes inline. */
	if (pair == NULL && verbs->sends_inline) {
		verbs->sends_inline = false;
		pair = create_pair(verbs, first);
	}
	if (pair == NULL && errno == EOPNOTSUPP)
		return error_set(err, ENOTSUP, "%s has no datagram queue pairs; use a udp port",
				 verbs->device.name);
	if (pair == NULL)
		return explain(verbs, errno, "a queue pair", err);
	verbs->pairs[verbs->pair_count++] = pair;

	int code = ibv_modify_qp(pair, &state,
				 IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);

	for (uint32_t slot = 0; first && code == 0 && slot < VERBS_RECEIVE_DEPTH; slot++)
		code = verbs_offer_slot(verbs, slot);
	state.qp_state = IBV_QPS_RTR;
	if (code == 0)
		code = ibv_modify_qp(pair, &state, IBV_QP_STATE);
	state.qp_state = IBV_QPS_RTS;
	if (code == 0)
		code = ibv_modify_qp(pair, &state, IBV_QP_STATE | IBV_QP_SQ_PSN);
	return code == 0 ? 0 : explain(verbs, code, "a working queue pair", err);
}

static int
open_port(struct port *port, struct error *err)
{
	const struct port_settings *settings = &port->settings;
	struct verbs_port *verbs = verbs_port_of(port);
	int rc;

	if (settings->spec.vlan != 0 || settings->spec.gateway[0] != '\0')
		return error_set(err, EINVAL,
				 "a verbs port takes its VLAN and routes from its GID: leave out "
				 "vlan and gateway, and choose the GID with address=");
	rc = verbs_device_open(&settings->spec, &verbs->device, err);
	if (rc != 0)
		return rc;
	verbs->paths = verbs_device_has_paths(&verbs->device) ? settings->paths : 1;
	verbs_trace_prepare(verbs);
	open_clock(verbs);
	rc = register_memory(verbs, err);
	if (rc == 0)
		rc = create_queues(verbs, err);
	if (rc != 0)
		return rc;

	unsigned int members = verbs_device_bond_members(&verbs->device);

	/* Otherwise the NIC's fetch of the payload lies inside every transmit bound. */
	verbs->sends_inline = true;
	do
		rc = start_pair(verbs, err);
	while (rc == 0 && verbs->pair_count < MIN(MIN(members, verbs->paths), VERBS_PAIRS_MAX));
	if (rc != 0)
		return rc;
	verbs->address.queue_pair = htonl(verbs->pairs[0]->qp_num);
	verbs->address.queue_key = htonl(QUEUE_KEY);
	verbs->tx.claimed = verbs->rx.claimed = verbs->correlator != NULL ? STAMP_NIC : STAMP_USER;
	if (settings->spec.stamps > verbs->tx.claimed)
		return error_set(
			err, ENOTSUP,
			"%s stamps are demanded, but %s; or accept less with --stamps user",
			stamp_source_names[settings->spec.stamps], verbs->lack.text);
	return verbs_routes_create(&verbs->device, verbs->domain, &settings->spec, verbs->paths,
				   &verbs->routes, err);
}

static int
check(struct port *port, struct port_status *status, struct error *err)
{
	struct verbs_port *verbs = verbs_port_of(port);
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	int rc = 0;

	/* On ConnectX each query is a firmware command, so a port that is up relies on events. */
	if (rdma_events_take(verbs->device.context) != RDMA_UNCHANGED ||
	    now_ns >= verbs->recheck_ns) {
		rc = verbs_device_check(&verbs->device, &verbs->address, &verbs->link_up, err);
		verbs->recheck_ns = rc == 0 && verbs->link_up ? now_ns + PORT_RECHECK_NS : 0;
	}
	status->link_up = verbs->link_up;
	/* An address handle keeps the next hop's MAC, and the cable may now lead to another. */
	if (rc == 0 && status->link_up && verbs->link_was_lost &&
	    verbs->device.kind == ADDRESS_ROCE)
		rc = error_set(err, ENETRESET,
			       "the link of %s is back, so its routes are made anew",
			       verbs->device.name);
	verbs->link_was_lost = !status->link_up;
	if (rc == 0 && verbs->failure != IBV_WC_SUCCESS)
		rc = error_set(err, EIO, "the queue pair on %s stopped (%s); `dmesg` may say why",
			       verbs->device.name, ibv_wc_status_str(verbs->failure));
	if (rc == 0)
		rc = stamp_trial_report(&verbs->tx, &verbs->rx, &port->settings.spec,
					verbs->lack.text, status, err);
	if (rc != 0)
		return rc;
	verbs_routes_retry(verbs->routes);
	status->address = port_address_from(&verbs->address);
	status->paths = verbs->paths;
	status->large_bytes = verbs_large_bytes(verbs);
	if (status->tx_stamps == STAMP_NIC || status->rx_stamps == STAMP_NIC)
		status->nic_clock_uncertainty_ns = correlator_uncertainty_ns(verbs->correlator);
	if (verbs->correlator == NULL || status->tx_stamps == STAMP_USER ||
	    status->rx_stamps == STAMP_USER)
		snprintf(status->note, sizeof(status->note), "it stamps on the poll core: %.200s",
			 verbs->lack.text);
	return 0;
}

static int
open_route(struct port *port, const struct address *peer, struct route **route, struct error *err)
{
	return verbs_route_open(verbs_port_of(port)->routes, peer, route, err);
}

static void
close_route(UNUSED struct port *port, struct route *route)
{
	verbs_route_close((struct verbs_route *)route);
}

static void
close_port(struct port *port)
{
	struct verbs_port *verbs = verbs_port_of(port);

	for (unsigned int i = 0; i < verbs->pair_count; i++)
		ibv_destroy_qp(verbs->pairs[i]);
	trace_sockets_close(&verbs->traces);
	verbs_routes_destroy(verbs->routes);
	if (verbs->arrivals.plain != NULL) {
		/* Only now, since it takes a lock. Destroying the queue waits for it. */
		ibv_ack_cq_events(verbs->arrivals.plain, verbs->events);
		ibv_destroy_cq(verbs->arrivals.plain);
	}
	if (verbs->sends.plain != NULL)
		ibv_destroy_cq(verbs->sends.plain);
	if (verbs->channel != NULL)
		ibv_destroy_comp_channel(verbs->channel);
	if (verbs->region != NULL)
		ibv_dereg_mr(verbs->region);
	if (verbs->domain != NULL)
		ibv_dealloc_pd(verbs->domain);
	correlator_destroy(verbs->correlator);
	verbs_clock_close(&verbs->clock);
	verbs_device_close(&verbs->device);
	free(verbs->memory);
}

const struct port_ops verbs_port_ops = {
	.bytes = sizeof(struct verbs_port),
	.open = open_port,
	.close = close_port,
	.check = check,
	.route_open = open_route,
	.route_close = close_route,
	.send = verbs_send,
	.collect_stamps = verbs_collect_stamps,
	.receive = verbs_receive,
	.prepare_wait = verbs_prepare_wait,
	.finish_wait = verbs_finish_wait,
	.describe_flows = verbs_describe_flows,
	.trace_send = verbs_trace_send,
	.trace_collect = verbs_trace_collect,
};
