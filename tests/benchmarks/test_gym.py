"""The benchmarks of the gym: a training step, and its kernels under cuTile."""

import json

import pytest
import torch

from benchmarks import training
from tilewright.cli.bench.cases import Shapes
from tilewright.gym.kernels import attention_backward


def test_training_follows_eager_pytorch(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(training, "STEPS", 3)
    monkeypatch.setattr(training, "WARM_STEPS", 1)
    monkeypatch.setattr(training, "LEARNING_RATE", 1e-2)
    monkeypatch.setenv("TILEWRIGHT_BACKEND", "" if torch.cuda.is_available() else "interpreter")
    monkeypatch.setitem(training.SIZES, "small", Shapes(2, 16, 32, 32, 2, 1, 64, layers=1))
    path = tmp_path / "runs.json"
    assert training.main(["--small", "--only", "no-attention", "--json", str(path)]) == 0
    runs = json.loads(path.read_text())["runs"]
    assert len(set(runs["eager"]["losses"])) == 3
    tolerance = training.MOST_DRIFT if torch.cuda.is_available() else 1e-4
    assert runs["no-attention"]["losses"] == pytest.approx(runs["eager"]["losses"], rel=tolerance)
    assert "of eager's" in capsys.readouterr().out


def test_a_twin_and_all_that_it_calls_are_cutiles():
    cutile = pytest.importorskip("cuda.tile")
    from benchmarks import gym

    twin = gym.twin_of(attention_backward.attention_grad_q, 2)
    assert isinstance(twin, cutile.kernel)
    assert twin._pyfunc.__globals__["dot_rows"].__globals__["ct"] is cutile
