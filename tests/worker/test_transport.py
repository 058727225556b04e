"""What the batch transport takes from Faust. Its behaviour is tested on a real broker."""

from faust.transport import base

from ranwatch.worker import transport


def test_faust_asks_of_a_consumer_exactly_what_the_transport_answers():
    answered = {
        name for name, member in vars(transport.Consumer).items() if member is transport._unused
    }
    assert base.Consumer.__abstractmethods__ == answered | {"assignment", "subscribe"}


def test_every_method_that_is_overridden_still_exists_in_faust():
    own = {"_deliver", "_tasks", "_abc_impl"}
    for subclass in (
        transport.Consumer,
        transport.NoTables,
        transport.BatchApp,
        transport.BatchSchema,
    ):
        for name in vars(subclass).keys() - own:
            assert name.startswith("__") or hasattr(subclass.__base__, name), name
