"""Counts, ranks, reserves, settles and meets a 429, through a generated client."""

import sys
import time

from tallybit_client import Client, models
from tallybit_client.api.pagestraffic import (
    pages_traffic_get,
    pages_traffic_increment,
    pages_traffic_top,
)
from tallybit_client.api.reservations import reserve, settle


def count(client: Client) -> None:
    views = models.PagesTrafficIncrementField.VIEWS
    pages_traffic_increment.sync("home", views, client=client)
    pages_traffic_increment.sync("home", views, client=client, body=models.Step(by=2))
    record = pages_traffic_get.sync("home", client=client)
    assert isinstance(record, models.PagesTrafficRecordState)
    print(f"views: {record.values.views}")


def rank(client: Client) -> None:
    # A ranking follows its values by a moment.
    time.sleep(2)
    top = pages_traffic_top.sync(client=client, field="views")
    assert isinstance(top, models.Top)
    print(f"top: {top.records[0].id} {top.records[0].value}")


def tokens(cost: int) -> models.NewReservation:
    return models.NewReservation(checks=[models.Check(id="acme", policy="tokens", cost=cost)])


def meter(client: Client) -> None:
    held = reserve.sync(client=client, body=tokens(400))
    assert isinstance(held, models.Reservation)
    settled = settle.sync(held.reservation, client=client, body=models.FinalCosts(costs=[100]))
    assert isinstance(settled, models.Settled) and not settled.repeated
    following = reserve.sync(client=client, body=tokens(1))
    assert isinstance(following, models.Reservation)
    print(f"settled: {following.results[0].remaining} left")

    refused = reserve.sync_detailed(client=client, body=tokens(950))
    assert isinstance(refused.parsed, models.ReserveResponse429)
    assert "Retry-After" in refused.headers
    print(f"refused: {refused.parsed.code}")


if __name__ == "__main__":
    with Client(base_url=sys.argv[1]) as tallybit:
        count(tallybit)
        rank(tallybit)
        meter(tallybit)
