"""Publish steps and read decisions with nothing but confluent-kafka and JSON."""

import json
import os
import uuid

from confluent_kafka import Consumer, Producer, TopicPartition

kafka = {"bootstrap.servers": os.environ.get("RERAIL_KAFKA", "127.0.0.1:9092")}
prefix = os.environ.get("RERAIL_PREFIX", "rerail")
run_id = uuid.uuid4().hex

# Fix the reading position before the first step goes out, so that no decision is missed.
consumer = Consumer({**kafka, "group.id": "unused", "enable.auto.commit": False})
topic = f"{prefix}.interventions"
ends = [TopicPartition(topic, number) for number in consumer.list_topics(topic, 30).topics[topic].partitions]
for end in ends:
    end.offset = consumer.get_watermark_offsets(end, 30)[1]
consumer.assign(ends)

producer = Producer({**kafka, "partitioner": "murmur2_random", "enable.idempotence": True})
for number in range(4):
    step = {
        "run_id": run_id,
        "event_id": number,
        "type": "tool_call",
        "tool": "search",
        "args": {"query": "Norvik enterprise pricing"},
        "result": "No results.",
    }
    producer.produce(f"{prefix}.steps", key=run_id, value=json.dumps(step))
producer.flush(30)

while message := consumer.poll(60):
    if message.key() == run_id.encode():
        decision = json.loads(message.value())
        print(decision["action"], decision["detector"], decision["message"])
        break
consumer.close()
