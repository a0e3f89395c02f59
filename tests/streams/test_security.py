"""SASL and TLS, against Apache Kafka and redis-server."""

import dataclasses
import uuid

import pytest
import trustme

from rerail.connection import Connection
from rerail.errors import Unavailable
from rerail.streams.control import Controls
from rerail.streams.store import Database, Runs
from rerail.streams.topics import create_topics
from tests.services import Kafka, Redis, Worker, free_port, wait_for
from tests.streams.traffic import Reader, Sender, repeat

PASSWORD = "hunter2hunter2"


@pytest.fixture(scope="module")
def secured(service, tmp_path_factory):
    """A connection for each way to sign in."""
    folder, authority = tmp_path_factory.mktemp("certificates"), trustme.CA()
    ca, cert, key, both = (str(folder / name) for name in ("ca.pem", "cert.pem", "key.pem", "both.pem"))
    issued = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(ca)
    issued.cert_chain_pems[0].write_to_path(cert)
    issued.private_key_pem.write_to_path(key)
    (folder / "both.pem").write_bytes(pkcs8(issued.private_key_pem.bytes()) + issued.cert_chain_pems[0].bytes())

    ports, redis_port = {"SASL_SSL": free_port(), "SSL": free_port()}, free_port()
    login = "org.apache.kafka.common.security.{}LoginModule required{};"
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": both,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": ca,
        "ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": login.format("plain.Plain", f' user_ada="{PASSWORD}"'),
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": login.format("scram.Scram", ""),
    }
    tls = ["--tls-port", redis_port, "--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", ca]
    kafka = service(Kafka, properties, ports, ["--add-scram", f"SCRAM-SHA-512=[name=ada,password={PASSWORD}]"])
    with kafka, service(Redis, *tls, "--requirepass", PASSWORD):
        url = f"rediss://:{PASSWORD}@127.0.0.1:{redis_port}/0?ssl_ca_certs={ca}&ssl_certfile={cert}&ssl_keyfile={key}"

        def connection(protocol, **more):
            address, prefix = f"127.0.0.1:{ports[protocol]}", f"t{uuid.uuid4().hex[:8]}"
            return Connection(address, url, prefix, protocol, kafka_ssl_ca=ca, **more)

        user = {"kafka_sasl_username": "ada", "kafka_sasl_password": PASSWORD}
        yield {
            "plain": connection("SASL_SSL", **user),
            "scram": connection("SASL_SSL", kafka_sasl_mechanism="scram-sha-512", **user),
            "certificate": connection("SSL", kafka_ssl_cert=cert, kafka_ssl_key=key),
        }


def pkcs8(pem):
    """The only form of key that Kafka reads."""
    from cryptography.hazmat.primitives import serialization as s

    return s.load_pem_private_key(pem, None).private_bytes(s.Encoding.PEM, s.PrivateFormat.PKCS8, s.NoEncryption())


@pytest.mark.parametrize("way", ["plain", "scram", "certificate"])
def test_a_worker_signs_in(secured, way, tmp_path):
    connection = secured[way]
    with Worker(connection, tmp_path / "worker.log") as worker:
        Sender(connection).send([repeat("r")] * 3)
        decisions, database = Reader(connection), Database(connection)
        decisions.wait(action="hint")
        wait_for(lambda: Runs(database).summary("r"))
        Controls(connection, database).send("r", "abort", "ada")
        assert decisions.wait(action="abort")["by"] == "ada"
    assert "hunter2" not in worker.log


def test_a_wrong_password_or_an_unknown_authority_is_named(secured):
    good = secured["plain"]
    with pytest.raises(Unavailable, match="Invalid username or password"):
        create_topics(dataclasses.replace(good, kafka_sasl_password="wrong"))
    with pytest.raises(Unavailable, match="certificate"):
        create_topics(dataclasses.replace(good, kafka_ssl_ca=None))
    with pytest.raises(Unavailable, match="password"):
        Database(dataclasses.replace(good, redis=good.redis.replace(PASSWORD, "wrong"))).ping()
    with pytest.raises(Unavailable, match="certificate"):
        Database(dataclasses.replace(good, redis=good.redis.partition("?")[0])).ping()
