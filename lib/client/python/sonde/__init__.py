# SPDX-License-Identifier: BSD-3-Clause
"""Cluster time, NIC allocation and throttle advice from this host's sonded."""

from .async_client import AsyncClient, Subscription
from .client import Client
from .clock import Clock
from .errors import NoTime, NoToken, QueryError, SondeError, Unreachable
from .profile import profiled
from .values import Action, Advice, Allocation, Now, Stamp, Time, Utc

__all__ = ["Action", "Advice", "Allocation", "AsyncClient", "Client", "Clock", "NoTime", "NoToken", "Now",
           "QueryError", "SondeError", "Stamp", "Subscription", "Time", "Unreachable", "Utc", "profiled"]
