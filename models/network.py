"""The next-character network, in torch. A researcher's own has the same `state_size` and `forward`."""

import torch
from torch import Tensor, nn

from fedkeys.models.symbols import SYMBOLS
from fedkeys.models.weights import Architecture


class Network(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.embedding = nn.Embedding(SYMBOLS, architecture.embedding)
        self.lstm = nn.LSTM(architecture.embedding, architecture.hidden, architecture.layers)
        self.output = nn.Linear(architecture.hidden, SYMBOLS)
        self.state_size = 2 * architecture.layers * architecture.hidden

    def forward(self, tokens: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Map tokens [time, batch] and a state [batch, S] to logits [time, batch, symbols] and the next state."""
        outputs, cells = state.reshape(-1, self.lstm.num_layers, 2, self.lstm.hidden_size).permute(2, 1, 0, 3)
        flow, last = self.lstm(self.embedding(tokens), (outputs.contiguous(), cells.contiguous()))
        return self.output(flow), torch.stack(last).permute(2, 1, 0, 3).flatten(1)


def from_zero_state(network: nn.Module, tokens: Tensor) -> Tensor:
    """Compute the logits for tokens that begin a text."""
    size = network.state_size
    assert isinstance(size, int)
    logits: Tensor = network(tokens, torch.zeros(tokens.shape[1], size, device=tokens.device))[0]
    return logits
