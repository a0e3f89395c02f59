import json
import uuid

from confluent_kafka import Consumer, TopicPartition

from tests.services import wait_for

AGENT, OPERATOR = "agent-0123456789ab", "operator-0123456789"
TOKENS = {"agent_tokens": (AGENT,), "operator_tokens": (OPERATOR,)}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def new_id():
    return uuid.uuid4().hex


def call(run_id, **fields):
    return {"run_id": run_id, "type": "tool_call", "tool": "search", "args": {"q": "price"}, "result": "none", **fields}


def summary(http, run_id, **wanted):
    """The run's summary, once it has these values."""

    def ready():
        found = http.get(f"/v1/runs/{run_id}")
        return found.is_success and wanted.items() <= found.json().items() and found.json()

    return wait_for(ready)


def steps_in_kafka(connection):
    """Everything on the steps topic at this moment, as (key, event)."""
    consumer, topic, found = Consumer(connection.client_config() | {"group.id": "test"}), connection.steps_topic, []
    try:
        parts = [TopicPartition(topic, number, 0) for number in consumer.list_topics(topic).topics[topic].partitions]
        total = sum(consumer.get_watermark_offsets(part)[1] for part in parts)
        consumer.assign(parts)
        wait_for(lambda: found.extend(consumer.consume(10_000, 0.1)) or len(found) >= total)
        return [(message.key().decode(), json.loads(message.value())) for message in found]
    finally:
        consumer.close()
