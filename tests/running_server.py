"""A `cairn serve` process, and the ways in which tests talk to it."""

import http.client
import json
import re
import subprocess
import time

import openai
import pytest


def timeout_in(environment):
    """Seconds to wait for a program. A software Vulkan driver may compile shaders for minutes."""
    return 120 if "GGML_DISABLE_VULKAN" in environment else 1200


class RunningServer:
    def __init__(self, command, environment, log_path):
        self.timeout = timeout_in(environment)
        self.log_path = log_path
        with log_path.open("w") as log:
            self.process = subprocess.Popen(
                command, env=environment, stdout=subprocess.PIPE, stderr=log, text=True
            )
        greeting = self.process.stdout.readline()
        address = re.search(r"http://127\.0\.0\.1:(\d+)", greeting)
        if not address:
            self.stop()
            pytest.fail(f"the server did not start: {greeting}{self.log()}")
        self.url = address[0]
        self.port = int(address[1])

    def client(self, api_key="none"):
        """The official SDK, set to check each response against its own types."""
        return openai.OpenAI(
            base_url=f"{self.url}/v1",
            api_key=api_key,
            max_retries=0,
            http_client=openai.DefaultHttpxClient(trust_env=False, timeout=self.timeout),
            _strict_response_validation=True,
        )

    def send(self, path, body=None, headers=None):
        """Starts a GET, or a POST of bytes or JSON, and returns its connection."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=self.timeout)
        payload = body if body is None or isinstance(body, bytes) else json.dumps(body)
        connection.request("GET" if body is None else "POST", path, payload, headers or {})
        return connection

    def request(self, path, body=None, headers=None):
        """The status and JSON of the response."""
        connection = self.send(path, body, headers)
        response = connection.getresponse()
        result = response.status, json.loads(response.read().decode())
        connection.close()
        return result

    def ok(self, path, body=None):
        status, reply = self.request(path, body)
        assert status == 200, reply
        return reply

    def events(self, path, body):
        """The data of each event of a stream, parsed unless it is [DONE]."""
        connection = self.send(path, body | {"stream": True})
        response = connection.getresponse()
        assert response.getheader("Content-Type") == "text/event-stream"
        data = re.findall(r"^data: (.*)\n\n", response.read().decode(), re.MULTILINE)
        connection.close()
        return [each if each == "[DONE]" else json.loads(each) for each in data]

    def log(self):
        return self.log_path.read_text()

    def wait_for_log(self, text):
        deadline = time.monotonic() + 60
        while text not in self.log():
            assert time.monotonic() < deadline, self.log()
            time.sleep(0.02)

    def stop(self):
        self.process.kill()
        self.process.communicate()
