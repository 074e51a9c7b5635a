"""SASL over TLS, with renamed and disabled topics, from the UDP port to the last topic."""

import datetime
import ipaddress
import json

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from ode.local.broker import LocalKafka
from ode.simulator.scenario import Scenario
from ode.simulator.simulation import datagrams
from tests.support.product import ODE, Process, Product

pytestmark = pytest.mark.kafka

PASSWORD = "a-broker-password"


def write_certificate(path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name.from_rfc4514_string("CN=test broker")
    certificate = (
        x509.CertificateBuilder(
            name, name, key.public_key(), 1, now - datetime.timedelta(1), now + datetime.timedelta(1)
        )
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(private + certificate.public_bytes(pem))


def test_confluents_settings_work_end_to_end_and_a_wrong_password_is_one_line(tmp_path):
    write_certificate(pem := tmp_path / "broker.pem")
    login = "org.apache.kafka.common.security.plain.PlainLoginModule"
    properties = {
        "listener.security.protocol.map": "CLIENT:SASL_SSL,PEER:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.client.plain.sasl.jaas.config": f'{login} required user_ode="{PASSWORD}";',
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": pem,
    }
    with LocalKafka(tmp_path / "kafka", properties=properties) as kafka:
        product = Product(
            kafka,
            tmp_path,
            KAFKA_TYPE="CONFLUENT",
            CONFLUENT_KEY="ode",
            CONFLUENT_SECRET=PASSWORD,
            KAFKA_SSL_CA_FILE=str(pem),
            KAFKA_TOPIC_PARTITIONS="1",
            ODE_KAFKA_TOPICS_JSON_BSM="agency.bsm",
            ODE_KAFKA_DISABLED_TOPICS="topic.OdeBsmPojo",
        )
        try:
            product.processes.append(Process([*ODE, "ingress"], product.environment, tmp_path))
            product.start_worker()
            product.send(next(each.data for each in datagrams(Scenario(1, 1)) if each.type.name == "BSM"))
            tapped = product.ode("tap", "OdeBsmJson", "--from-start", "--count", 1, "--idle", 60)
            assert json.loads(tapped.stdout)["topic"] == f"{product.namespace}agency.bsm"
            assert product.ode("tap", "OdeBsmPojo", "--from-start", "--idle", 1).stdout == ""

            refused = product.ode("tap", "OdeBsmJson", CONFLUENT_SECRET="the-wrong-one")
            assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
            assert "check the login" in refused.stderr
            assert "the-wrong-one" not in refused.stderr
        finally:
            for process in product.processes:
                process.kill()
            kafka.kill()
