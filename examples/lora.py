"""Fine-tuning with LoRA (Hu et al. 2022): the public start stays frozen, and phones train a thin correction to it.

Run this file, or from its folder: fedkeys run --network lora:Lora --init public --rounds 60
"""

import torch
from torch import Tensor, nn

import fedkeys

EMBEDDING, HIDDEN, RANK = 32, 256, 8


class Adapter(nn.Module):
    """Adds the product of two thin matrices to a frozen one. It starts at zero."""

    def __init__(self, rows: int, columns: int) -> None:
        super().__init__()
        self.up = nn.Parameter(torch.zeros(rows, RANK))
        self.down = nn.Parameter(torch.randn(RANK, columns) / columns**0.5)

    def forward(self, frozen: Tensor) -> Tensor:
        return frozen + self.up @ self.down


class Lora(nn.Module):
    state_size = 2 * HIDDEN

    def __init__(self) -> None:
        super().__init__()
        # These have the built-in network's names and shapes, so `init` fills them.
        self.embedding = nn.Embedding(fedkeys.SYMBOLS, EMBEDDING)
        self.lstm = nn.LSTM(EMBEDDING, HIDDEN)
        self.output = nn.Linear(HIDDEN, fedkeys.SYMBOLS)
        self.requires_grad_(False)
        self.on_input, self.on_hidden = Adapter(4 * HIDDEN, EMBEDDING), Adapter(4 * HIDDEN, HIDDEN)
        self.on_output = Adapter(fedkeys.SYMBOLS, HIDDEN)

    def forward(self, tokens: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        from_input, from_hidden, *biases = self.lstm.parameters()
        adapted = [self.on_input(from_input), self.on_hidden(from_hidden), *biases]
        before = [half.contiguous() for half in state[None].chunk(2, dim=2)]
        # What nn.LSTM calls: with biases, one layer, no dropout, in one direction, and time first.
        flow, *after = torch.lstm(self.embedding(tokens), before, adapted, True, 1, 0.0, self.training, False, False)
        return flow @ self.on_output(self.output.weight).T + self.output.bias, torch.cat(after, dim=2)[0]


def main(config: fedkeys.Config) -> fedkeys.Summary:
    summary = fedkeys.simulate(config, network=Lora, on_round=lambda record: print(record.describe()))
    print(f"From {summary.start['accuracy']:.1%} to {summary.accuracy:.1%}, on {summary.bytes_up:,} bytes uploaded")
    return summary


if __name__ == "__main__":
    main(fedkeys.Config(init="public", rounds=60))
