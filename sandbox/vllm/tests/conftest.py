from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def base(tmp_path_factory: pytest.TempPathFactory) -> Path:
    from tiny_model import CHAT_TEMPLATE, make_tiny_model

    return make_tiny_model(tmp_path_factory.mktemp("base"), chat_template="{{ preface }}" + CHAT_TEMPLATE)
