import pytest
from web_client import start_server


@pytest.fixture(scope="session")
def server_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("server")


@pytest.fixture(scope="session")
def address(server_directory):
    with start_server(server_directory) as server_address:
        yield server_address
