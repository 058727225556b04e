"""Brings each cell's records together in one partition, whatever the keys of their messages.

That partition is the cell's *home*. A cell is *scattered* if its records also arrive in another
partition, or with no key. `docs/order.md` describes the behaviour.

1. `router.py` writes a *claim* when a partition first receives a cell. `route_log.py` shares the
   claims between workers, and `routes.py` computes the homes from them.
2. `outbox.py` sends a scattered cell's messages to its home, several in one *envelope*.
3. The home's `inbox.py` holds them until every input partition has reached their time.

`forwarding.py` runs steps 2 and 3. The worker calls `service.py`.
"""
