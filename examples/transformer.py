"""Another network: a small transformer, in which each layer attends to the last 32 symbols.

Run this file, or from its folder: fedkeys run --network transformer:Transformer

A keyboard is fed a symbol at a time, so the state holds each layer's latest keys and values. Positions enter as a
penalty on distance (ALiBi, Press et al. 2022), which keeps those keys valid as the window moves on.
"""

import torch
from torch import Tensor, nn

import fedkeys

WIDTH, HEADS, LAYERS, WINDOW = 96, 4, 2, 32
HEAD = WIDTH // HEADS


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.query, self.mix = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.key_and_value = nn.Linear(WIDTH, 2 * HEAD)  # all heads share them, so the state stays small
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.ReLU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, flow: Tensor, past: Tensor, penalty: Tensor) -> tuple[Tensor, Tensor]:
        """The flow is [batch, time, WIDTH], and the past [batch, WINDOW, 2 * HEAD]."""
        normed, time = self.norm(flow), flow.shape[1]
        seen = torch.cat([past, self.key_and_value(normed)], dim=1)
        queries = self.query(normed).reshape(-1, time, HEADS, HEAD).transpose(1, 2)
        keys, values = seen[:, None, :, :HEAD], seen[:, None, :, HEAD:]
        attention = (queries @ keys.transpose(2, 3) / HEAD**0.5 - penalty).softmax(dim=-1)
        flow = flow + self.mix((attention @ values).transpose(1, 2).flatten(2))
        return flow + self.mlp(flow), seen[:, -WINDOW:]


class Transformer(nn.Module):
    state_size = LAYERS * WINDOW * 2 * HEAD

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(fedkeys.SYMBOLS, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(LAYERS))
        self.norm = nn.LayerNorm(WIDTH)
        self.output = nn.Linear(WIDTH, fedkeys.SYMBOLS)

    def forward(self, tokens: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Tokens are [time, batch], logits [time, batch, symbols], and both states [batch, state_size]."""
        places = torch.arange(WINDOW + tokens.shape[0], device=tokens.device)
        distance = places[WINDOW:, None] - places
        slopes = 2 * 0.35 ** torch.arange(HEADS, device=tokens.device)[:, None, None]
        penalty = slopes * distance + 1e4 * ((distance < 0) | (distance > WINDOW))
        flow, pasts, kept = self.embedding(tokens.T), state.reshape(-1, LAYERS, WINDOW, 2 * HEAD), []
        for layer, block in enumerate(self.blocks):
            flow, past = block(flow, pasts[:, layer], penalty)
            kept.append(past)
        return self.output(self.norm(flow)).transpose(0, 1), torch.stack(kept, dim=1).flatten(1)


def main(config: fedkeys.Config) -> fedkeys.Summary:
    summary = fedkeys.simulate(config, network=Transformer, on_round=lambda record: print(record.describe()))
    print(f"{summary.accuracy:.1%} in {summary.folder}:", *fedkeys.Keyboard.load(summary.folder).suggest("thank yo"))
    return summary


if __name__ == "__main__":
    main(fedkeys.Config(rounds=60, server_lr=0.02))
