"""Apache Kafka, one node in KRaft mode, run from its Maven artifacts."""

import hashlib
import os
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from tests.services.process import Process, free_port, require

POM = Path(__file__).with_name("pom.xml")
JVM = ["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]


def jars():
    """The folder of Kafka's jars in the user's cache, fetched on first use."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rerail"
    folder = cache / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"
    if not folder.exists():
        maven = require("mvn")
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            goal = ["dependency:copy-dependencies", f"-DoutputDirectory={scratch}/jars"]
            subprocess.run([maven, "-q", "-B", "-f", POM, *goal], check=True)
            with suppress(OSError):  # another test run got there first
                Path(scratch, "jars").rename(folder)
    return folder


class Kafka(Process):
    """Keeps its address and data across restarts. It creates no topic by itself."""

    def __init__(self, folder, properties=None, listeners=None, format_options=()):
        """`listeners` maps further security protocols to ports."""
        self.folder = Path(folder)
        self.format_options = format_options
        self.java = [require("java"), *JVM, "-cp", jars() / "*"]
        self.file = self.folder / "server.properties"
        super().__init__([*self.java, "kafka.Kafka", self.file], self.folder / "kafka.log")
        ports = {"PLAINTEXT": free_port(), "CONTROLLER": free_port(), **(listeners or {})}
        self.address = f"127.0.0.1:{ports['PLAINTEXT']}"
        self.properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "listeners": ",".join(f"{name}://127.0.0.1:{port}" for name, port in ports.items()),
            "listener.security.protocol.map": ",".join(f"{n}:{n.replace('CONTROLLER', 'PLAINTEXT')}" for n in ports),
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@127.0.0.1:{ports['CONTROLLER']}",
            "log.dirs": self.folder / "data",
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "broker.heartbeat.interval.ms": 500,
            "broker.session.timeout.ms": 4000,
            "log.cleaner.dedupe.buffer.size": 4 * 1024 * 1024,
            "log.index.size.max.bytes": 1024 * 1024,
            **(properties or {}),
        }

    def start(self, wait=True):
        if not self.file.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            self.file.write_text("".join(f"{name}={value}\n" for name, value in self.properties.items()))
            tool = ["kafka.tools.StorageTool", "format", "-t", "cmVyYWlsLXRlc3Qta2Fma2", "-c", self.file]
            done = subprocess.run([*self.java, *tool, *self.format_options], capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
        return super().start(wait)

    def ready(self):
        return "Kafka Server started" in self.log
