"""Real servers and rerail processes on loopback, for the tests and the benchmarks."""

from tests.services.kafka import Kafka
from tests.services.process import Missing, Process, free_port, wait_for
from tests.services.redis import Redis
from tests.services.rerail import Rerail, Worker, environment

__all__ = ["Kafka", "Missing", "Process", "Redis", "Rerail", "Worker", "environment", "free_port", "wait_for"]
