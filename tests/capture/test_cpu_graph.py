"""A replay against the torch code that it was recorded from."""

import math
import subprocess
import sys

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from isaac_eval.capture.cpu_graph import cpu_capture

# Each takes two float32 (5, 2) tensors, of which the second is a strided view, and may change the first.
OPERATIONS = {
    "arithmetic": lambda a, b: -(a + b) * (a - b).abs() / b,
    "python numbers": lambda a, b: (a * 0.1 + 3) / 0.02 - 1e-3,
    "number first": lambda a, b: 1 - a + 2 / b,
    "alpha": lambda a, b: torch.add(a, b, alpha=0.3),
    "rounded division": lambda a, b: torch.div(a, b, rounding_mode="floor"),
    "remainder": lambda a, b: a % math.tau + a % b,
    "in place": lambda a, b: a.mul_(b).add_(1.5),
    "double and single": lambda a, b: a.double().add_(b) * b,
    "into a single": lambda a, b: a.add_(b.double() / 3),
    "double without dimensions": lambda a, b: a * (b[0, 0].double() / 3),
    "integers": lambda a, b: ((a > b).long() + (a < 0)) / 3 + (b > 0).int() * 0.1,
    "comparisons": lambda a, b: ((a > b) | (a >= 0.1)) ^ (~(b < 0) & a.bool()),
    "bool times float": lambda a, b: (a > 0) * b,
    "clamp": lambda a, b: a.clamp(-1.0, 0.1) + b.clamp(min=0.0) + b.clamp_max(0.8) + a.clamp_(-2, 2),
    "where": lambda a, b: torch.where(a > 0, a, b),
    "where, into the chosen": lambda a, b: torch.where(b > 0, a, b, out=a),
    "where, into the other": lambda a, b: torch.where(b > 0, b, a, out=a),
    "masked fill": lambda a, b: b.masked_fill(a > 0, 0.1) + a.masked_fill_(b[:, :1] > 0, 0.0),
    "sums": lambda a, b: a.sum(1) + b.sum(-1, keepdim=True)[:, 0] + a.sum(0)[0] + b.sum() + a[0].sum(0),
    "counts": lambda a, b: (a > 0).sum(1) + (b > 0).sum(0, dtype=torch.float32)[0],
    "extremes": lambda a, b: a.amax(1) + b.amin(-1) + a.amax((0, 1)) + b.amin(0, True)[0, 0] + a[0].amax(0),
    "any": lambda a, b: (a > 0).any(1) ^ b.any(dim=-1) ^ (b > 1).any() ^ (a < 0).any(0, True)[0, 0],
    "chosen columns": lambda a, b: (
        b.index_select(1, (a[:, 0] > 0).long()) + a.index_select(0, (b[0, 0] > 0).long())[0, 0]
    ),
    "large integers as floats": lambda a, b: ((a > 0).long() * 2**40 + 2**16 + 1).float() + (b > 0).int().float(),
    "large integers divided": lambda a, b: ((a > 0).long() * (2**24 + 1) + 2) / ((b > 0).long() * 2 + 3),
    "narrow types": lambda a, b: (a.half() * 0.1234).float() + ((b > 0).byte() < 300),
    "a sum over no named axis": lambda a, b: a.sum(None) + b,
    "joined": lambda a, b: torch.cat((torch.stack((a, b), dim=-1).flatten(1), a, b.double()), dim=1),
    "copies": lambda a, b: a.copy_(b[:1].double() / 3).clone(),
    "left to torch": lambda a, b: torch.atan2(a, b).nan_to_num() @ b.nan_to_num(0.0, 0.0, 0.0).t().tanh(),
    "a reshape that copies": lambda a, b: a.t().reshape(-1) + b.contiguous().view(-1),
    "whole numbers against floats": lambda a, b: (
        ((a > 0).int() * (2**24 + 1) >= b + 2**24) ^ ((b > 0).long() <= a) ^ ((a > 0).int() * 0.1 < b)
    ),
    "rounding": lambda a, b: (a / 2).round() + b.round(decimals=1) + (a > 0).long().round(),
    "gathered": lambda a, b: a.gather(0, (b > 0).long() * 3) + a.gather(-1, (a[:, :1] > 0).long().expand(5, 2)),
    "gathered from a view": lambda a, b: b.gather(1, (a > 0).long()),
    "mended": lambda a, b: torch.stack((a.nan_to_num(), b.nan_to_num(0.0, 1.0, 2.0), torch.nan_to_num(b, out=a))),
    "layers": lambda a, b: torch.nn.functional.elu_(torch.addmm(b[0], a, b[:2])).tanh_().sigmoid_().relu_(),
    "updated": lambda a, b: a.addcmul_(b, b, value=2).scatter_(0, (b[:1] > 0).long(), b[1:2]),
    "several results": lambda a, b: a.max(1).values,
}
NUMBERS = st.lists(st.floats(width=32) | st.floats(-8, 8, width=32), min_size=30, max_size=30)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("name", OPERATIONS)
@settings(max_examples=25, deadline=None, derandomize=True)
@given(NUMBERS)
def test_a_replay_computes_the_same_numbers_from_new_inputs(name, mode, numbers):
    def run(inputs):
        return OPERATIONS[name](inputs[:10].view(5, 2), inputs[10:].view(5, 4)[:, ::2])

    with mode():
        live, fresh, results = torch.ones(30), torch.tensor(numbers), []
        replay = cpu_capture(lambda: results.append(run(live)))
        live.copy_(fresh)
        replay()
        torch.testing.assert_close((results[-1], live), (run(fresh), fresh), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("lanes", [8, 4])  # with 4, NumPy is offered an order that is not torch's
def test_a_replay_adds_in_torchs_order(lanes, monkeypatch):
    monkeypatch.setattr("isaac_eval.capture.numpy_calls._LANES", lanes)
    random, results = torch.Generator().manual_seed(0), []
    live = torch.ones(64, 70, 3)
    parts = [live[:rows, :terms] for rows in (1, 5, 64) for terms in (3, 4, 7, 8, 12, 31, 48, 60, 70)]

    def sums():
        columns = [part[..., 0].contiguous() for part in parts]
        across = [part.t().contiguous().sum(0) for part in columns]
        return [*(part.sum(1) for part in parts), *(part.sum(-1, keepdim=True) for part in columns), *across]

    replay = cpu_capture(lambda: results.append(sums()))
    live.normal_(generator=random)
    replay()
    torch.testing.assert_close(results[-1], sums(), rtol=0, atol=0)


@pytest.mark.parametrize("envs", [65, 129, 257, 513])
def test_envs_that_fill_no_whole_vector_are_added_in_torchs_order_too(envs):
    random, results = torch.Generator().manual_seed(0), []
    live = torch.ones(12, envs)

    def sums():
        return torch.stack([live[:terms].sum(0) for terms in range(3, 13)])

    replay = cpu_capture(lambda: results.append(sums()))
    for _ in range(20):
        live.normal_(generator=random)
        replay()
        assert torch.equal(results[-1], sums())


@pytest.mark.parametrize("work", [lambda a: bool(a.any()), lambda a: a[a > 0], lambda a: a + torch.tensor([1.0])])
def test_work_that_a_replay_cannot_repeat_is_refused(work):
    values = torch.ones(3)
    with pytest.raises(RuntimeError, match="cannot repeat"):
        cpu_capture(lambda: work(values))


def test_recording_does_not_import_torchs_compiler():
    program = (
        "import sys, torch; from isaac_eval.capture.cpu_graph import cpu_capture; a = torch.ones(2);"
        "cpu_capture(lambda: a + a)();"
        "sys.exit('torch._dynamo' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
