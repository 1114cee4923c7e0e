"""Small actuator networks in the forms that are published, each near a PD controller with the tests' gains."""

import warnings

import torch
from torch import Tensor, nn

STIFFNESS, DAMPING = 16.0, 0.4


class Recurrent(nn.Module):
    """As ANYdrive's: an LSTM of two layers between two scales."""

    def __init__(self):
        super().__init__()
        self.register_buffer("in_scale", torch.tensor([[[2.0, 0.25]]]))
        self.register_buffer("out_scale", torch.tensor([10.0]))
        self.lstm, self.linear = nn.LSTM(2, 5, 2, batch_first=True), nn.Linear(5, 1)

    def forward(self, x: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        x, state = self.lstm(x * self.in_scale, state)
        return self.out_scale * torch.squeeze(self.linear(x)), state


class Chosen(nn.Module):
    """As the Go1's activation, which an attribute picks."""

    def __init__(self, name):
        super().__init__()
        self.name = name

    def forward(self, x: Tensor) -> Tensor:
        if self.name == "tanh":
            return torch.tanh(x)
        if self.name == "softsign":
            return nn.functional.softsign(x)
        return torch.sigmoid(x) * x


def lstm(seed=0):
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        return Recurrent()


def mlp(seed=0, activation=None):
    """Takes the position error and the velocity, each at three steps."""
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        return nn.Sequential(nn.Linear(6, 8), activation or Chosen("softsign"), nn.Linear(8, 1))


def pd_controller():
    """A network that is the tests' PD controller exactly."""
    layer = nn.Linear(2, 1, bias=False)
    layer.weight.data[:] = torch.tensor([STIFFNESS, -DAMPING])
    return nn.Sequential(layer)


def save(network, path, traced_on=None):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch deprecates TorchScript
        script = torch.jit.script(network.eval()) if traced_on is None else torch.jit.trace(network.eval(), traced_on)
        script.save(str(path))
    return path
