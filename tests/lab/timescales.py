# SPDX-License-Identifier: BSD-3-Clause
"""Which timescale a fleet of real daemons keeps, and whether it continues another."""

from lab.programs import wait_for


def wait_agreement(daemons, unlike=None):
    """Returns the `timescale` record on which all are in sync."""
    def agreed():
        views = {(now["state"], now["timescale_id"]) for now in (d.query("now") for d in daemons)}
        state, timescale_id = views.pop()
        return not views and state == "in_sync" and timescale_id != unlike and timescale_id

    return daemons[0].wait_records("timescale", timescale_id=wait_for("agreement", agreed, 60))[0]


def find_timescale(fleet, timescale_id):
    def found():
        return next((record for daemon in fleet.daemons.values()
                     for record in daemon.records("timescale", timescale_id=timescale_id)), None)

    return wait_for(f"record of timescale {timescale_id}", found)


def check_continues(fleet, old, new):
    while new["timescale_id"] != old["timescale_id"]:
        assert new.get("parent_id"), f"{new} does not continue {old}"
        parent = find_timescale(fleet, new["parent_id"])
        raw_ns = fleet.daemons[new["reference"]].clock.raw_ns(new["origin_local_ns"])
        assert abs(new["origin_cluster_ns"] - fleet.cluster_ns(parent, raw_ns)) <= new["join_doubt_ns"]
        new = parent
