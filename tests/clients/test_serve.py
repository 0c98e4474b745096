"""`ebbdb serve` as a process: its output, its signals and its limit on connections."""

import os
import resource
import signal
import socket
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path
from urllib.parse import urlsplit

import bson
from pymongo import MongoClient
from pymongo.errors import OperationFailure

PING = b"\0" * 5 + bson.encode({"ping": 1, "$db": "admin"})


def answers(connection):
    try:
        connection.sendall(struct.pack("<4i", 16 + len(PING), 1, 0, 2013) + PING)
        return connection.recv(1000) != b""
    except ConnectionError:
        return False


class Serve(unittest.TestCase):
    def setUp(self):
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.data = self.scratch / "data"

    def serve(self, *options, open_files=resource.getrlimit(resource.RLIMIT_NOFILE)):
        server = subprocess.Popen(
            [os.environ["EBBDB"], "serve", self.data, "--port", "0", *options],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, open_files),
        )
        self.enterContext(server)
        self.addCleanup(server.kill)
        return server, server.stdout.readline().strip()

    def stop(self, server, how=signal.SIGTERM):
        server.send_signal(how)
        output, log = server.communicate(timeout=30)
        self.assertEqual((server.returncode, output), (0, ""), log)
        return log

    def connect(self, uri):
        return self.enterContext(socket.create_connection(("127.0.0.1", urlsplit(uri).port), timeout=30))

    def test_signals_stop_it_cleanly_and_the_password_stays(self):
        passwords = set()
        for count, how in enumerate([signal.SIGTERM, signal.SIGINT]):
            server, uri = self.serve()
            passwords.add(urlsplit(uri).password)
            with MongoClient(uri) as client:
                self.assertEqual(client.shop.orders.count_documents({}), count)
                client.shop.orders.insert_one({})
            self.connect(uri).sendall(b"\x64\0")
            self.stop(server, how)
        self.assertEqual(passwords, {(self.data / "ebbdb.password").read_text().strip()})

    def test_no_credential_is_logged_or_dumped(self):
        server, uri = self.serve()
        with MongoClient(uri) as client:
            client.admin.command("createUser", "ines", pwd="right-secret", roles=[])
            client.shop.orders.insert_one({})
        with MongoClient("127.0.0.1", urlsplit(uri).port, username="ines", password="wrong-secret") as client:
            self.assertRaises(OperationFailure, client.admin.command, "ping")
        log = self.stop(server)
        self.assertIn("wrong password", log)
        self.assertNotRegex(log, f"secret|{urlsplit(uri).password}")
        dump = self.scratch / "dump"
        subprocess.run([os.environ["EBBDB"], "dump", self.data, dump], check=True, capture_output=True)
        self.assertEqual([path.name for path in dump.rglob("*.bson")], ["orders.bson"])

    def test_read_only_changes_nothing(self):
        def files():
            return {path: path.read_bytes() for path in self.data.iterdir()}

        self.stop(self.serve("--no-auth")[0])
        before = files()
        server, uri = self.serve("--read-only")
        with MongoClient(uri) as client:
            self.assertIsNone(client.shop.orders.find_one())
            self.assertRaises(OperationFailure, client.shop.orders.insert_one, {})
        self.stop(server)
        self.assertEqual(files(), before)

    def test_it_takes_a_thousand_connections_under_the_usual_soft_limit(self):
        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 4096), hard))
        _, uri = self.serve("--no-auth", open_files=(1024, hard))
        self.assertTrue(all(map(answers, [self.connect(uri) for _ in range(1100)])))

    def test_past_the_limit_a_newcomer_is_refused(self):
        _, uri = self.serve("--no-auth", open_files=(256, 256))
        self.assertEqual(list(map(answers, [self.connect(uri) for _ in range(130)])), [True] * 128 + [False] * 2)

    def test_strangers_cannot_hold_all_connections(self):
        _, uri = self.serve(open_files=(256, 256))
        with MongoClient(uri) as client:
            strangers = [self.connect(uri) for _ in range(200)]
            self.assertEqual([answers(strangers[-1]), answers(strangers[0])], [True, False])
        with MongoClient(uri) as client:
            client.shop.orders.insert_one({})
