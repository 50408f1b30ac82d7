"""A moto server on loopback, which every AWS client of a test points at, and a release to install on it."""

import os
from collections.abc import Iterator
from http.client import HTTPConnection
from pathlib import Path

import pytest
from boto3 import Session
from moto.server import ThreadedMotoServer

from infra.release import COMMAND, FUNCTIONS, PLATFORMS, assemble


@pytest.fixture(scope="session")
def moto_port() -> Iterator[int]:
    server = ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
    server.start()
    yield server.get_host_and_port()[1]
    server.stop()


@pytest.fixture
def aws(moto_port: int, monkeypatch: pytest.MonkeyPatch) -> Session:
    """An empty account, out of reach of the developer's own settings."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{moto_port}",
        "AWS_DEFAULT_REGION": "eu-west-1",
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
    }.items():
        monkeypatch.setenv(name, value)
    connection = HTTPConnection("127.0.0.1", moto_port)
    connection.request("POST", "/moto-api/reset")
    assert connection.getresponse().status == 200
    connection.close()
    return Session()


@pytest.fixture(scope="session")
def release(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A release's folder for every target. Its command runs the script that STAND_IN names."""
    compiled, folder = tmp_path_factory.mktemp("compiled"), tmp_path_factory.mktemp("release")
    for target in PLATFORMS:
        (compiled / target / "release").mkdir(parents=True)
        for name in (COMMAND, *FUNCTIONS):
            (compiled / target / "release" / name).write_text(f'#!/bin/sh\n# {name} {target}\nexec $STAND_IN "$@"\n')
    assemble(compiled, list(PLATFORMS), folder)
    return folder
