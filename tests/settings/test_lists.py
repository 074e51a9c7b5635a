import pytest

from ode.errors import UserError
from ode.settings.http import HttpSettings
from ode.settings.kafka import KafkaSettings
from ode.settings.tim import TimSettings
from ode.settings.topics import TopicSettings

LISTS = {
    "ODE_HTTP_ALLOWED_NETWORKS": (lambda: HttpSettings.load().ode_http_allowed_networks, ["127.1.0.0/16", "::1/128"]),
    "ODE_RSU_ADDRESSES": (lambda: TimSettings.load().ode_rsu_addresses, ["127.1.0.0/16", "localhost"]),
    "ODE_KAFKA_DISABLED_TOPICS": (lambda: TopicSettings.load().ode_kafka_disabled_topics, ["OdeBsmRxPojo", "CmEvent"]),
    "ODE_KAFKA_BROKERS": (lambda: KafkaSettings.load().servers, ["localhost:9092", "[::1]:9093"]),
}


@pytest.mark.parametrize("name", LISTS)
def test_every_list_is_read_in_the_same_way(monkeypatch, name):
    read, items = LISTS[name]
    for form in ("{},{}", " {} , {} ", "{} {}", "{},\r\n\t{},\n", ",{},,{}"):
        monkeypatch.setenv(name, form.format(*items))
        assert [str(item) for item in read()] == items, form


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("ODE_HTTP_ALLOWED_NETWORKS", "127.0.0.1;::1", "network"),
        ("ODE_RSU_ADDRESSES", "127.0.0.1;::1", "not an IP address"),
        ("ODE_KAFKA_BROKERS", "localhost:9092;localhost:9093", "must be host:port"),
        ("ODE_KAFKA_BROKERS", "localhost:9092,localhost", "must be host:port"),
        ("ODE_KAFKA_BROKERS", ",", "must be host:port"),
    ],
)
def test_a_bad_item_names_its_variable(monkeypatch, name, value, message):
    monkeypatch.setenv(name, value)
    with pytest.raises(UserError, match=f"^{name}: .*{message}"):
        LISTS[name][0]()
