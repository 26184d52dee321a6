"""Every model on the stand-in for a GPU."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from dgnn_nb.training.registry import MODELS


@pytest.fixture(scope="module")
def outcomes():
    script = Path(__file__).with_name("stand_in.py")
    return json.loads(subprocess.check_output([sys.executable, script]))


@pytest.mark.parametrize("mistake", ["mixing", "indexing", "numpy"])
def test_the_stand_in_refuses_what_a_card_would(outcomes, mistake):
    assert outcomes[mistake].startswith("Traceback")


@pytest.mark.parametrize("name", MODELS)
def test_fits_resumes_and_answers_as_on_a_cpu(outcomes, name):
    assert isinstance(outcomes[name], dict), outcomes[name]


def test_the_recorded_models_never_wait_for_the_host_inside_a_step(outcomes):
    assert outcomes["dgnn"] == outcomes["dskreg"] == outcomes["dgnn-plus"] == {}
    assert outcomes["cfkg"]["bincount"]  # which shows that waits are counted
