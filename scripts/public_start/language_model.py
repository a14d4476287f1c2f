"""A Llama network that continues one prompt many times at once.

The rows of a batch share the prompt's keys and values, where a general library would copy them for each row and read
every copy at every step. On a CPU, that reading takes longer than the network's own products.
"""

import json
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import linear, rms_norm, scaled_dot_product_attention, silu


@dataclass
class Cache:
    """Keys and values, as [layer, key or value, row, head, position, channel]."""

    prompt: Tensor
    rows: Tensor
    steps: int = 0


class LanguageModel:
    def __init__(self, folder: Path) -> None:
        config = json.loads((folder / "config.json").read_bytes())
        # They are stored in bfloat16, which many CPUs multiply eight times as slowly.
        self._weights = {name: tensor.float() for name, tensor in load_file(folder / "model.safetensors").items()}
        self._layers, self._epsilon = config["num_hidden_layers"], config["rms_norm_eps"]
        self._heads, self._channels = (
            config["num_key_value_heads"],
            config["hidden_size"] // config["num_attention_heads"],
        )
        self._frequencies = config["rope_theta"] ** -(torch.arange(0, self._channels, 2) / self._channels)
        self.embedding = self._weights["model.embed_tokens.weight"]
        """It is the output layer too."""

    def read(self, prompt: Tensor, rows: int, steps: int) -> tuple[Tensor, Cache]:
        """The output at each of the prompt's tokens, and a cache with room for so many rows and steps."""
        sizes = (1, len(prompt)), (rows, steps)
        cache = Cache(*(self.embedding.new_zeros(self._layers, 2, n, self._heads, t, self._channels) for n, t in sizes))
        flow, rotation = self.embedding[prompt], self._rotation(torch.arange(len(prompt)))
        for layer in range(self._layers):
            query, key, value = (part.transpose(0, 1)[None] for part in self._project(layer, flow, rotation))
            cache.prompt[layer] = torch.stack([key, value])
            attended = scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True)
            flow = self._feed_forward(layer, flow, attended[0].transpose(0, 1))
        return self._norm(flow, "model.norm"), cache

    def step(self, tokens: Tensor, cache: Cache) -> Tensor:
        """The output after one more token in each row."""
        flow, rotation = self.embedding[tokens], self._rotation(torch.tensor([cache.prompt.shape[-2] + cache.steps]))
        for layer in range(self._layers):
            query, key, value = self._project(layer, flow, rotation)
            cache.rows[layer, ..., cache.steps, :] = torch.stack([key, value])
            flow = self._feed_forward(layer, flow, self._attend(layer, query, cache))
        cache.steps += 1
        return self._norm(flow, "model.norm")

    def _attend(self, layer: int, query: Tensor, cache: Cache) -> Tensor:
        """One softmax over the prompt's positions and the row's own."""
        prompt_keys, prompt_values = cache.prompt[layer, :, 0]
        keys, values = cache.rows[layer, ..., : cache.steps + 1, :]
        query = query.unflatten(1, (self._heads, -1)) * self._channels**-0.5
        own = query @ keys.mT
        shared = torch.einsum("rhqc,hpc->rhqp", query, prompt_keys)
        shared, own = torch.cat([shared, own], -1).softmax(-1).split([shared.shape[-1], own.shape[-1]], -1)
        return torch.einsum("rhqp,hpc->rhqc", shared, prompt_values) + own @ values

    def _rotation(self, positions: Tensor) -> Tensor:
        """The rotary embedding's cosines and signed sines, as [2, position, 1, channel]."""
        angles = positions[:, None, None] * self._frequencies
        cos, sin = angles.cos(), angles.sin()
        return torch.stack([torch.cat([cos, cos], -1), torch.cat([-sin, sin], -1)])

    def _project(self, layer: int, flow: Tensor, rotation: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Queries, keys and values, as [token, head, channel]."""
        flow = self._norm(flow, f"model.layers.{layer}.input_layernorm")
        query, key, value = (
            self._linear(flow, layer, f"self_attn.{name}").unflatten(1, (-1, self._channels)) for name in "qkv"
        )
        query, key = (part * rotation[0] + part.roll(self._channels // 2, -1) * rotation[1] for part in (query, key))
        return query, key, value

    def _feed_forward(self, layer: int, flow: Tensor, attended: Tensor) -> Tensor:
        flow = flow + self._linear(attended.flatten(1), layer, "self_attn.o")
        normed = self._norm(flow, f"model.layers.{layer}.post_attention_layernorm")
        gated = silu(self._linear(normed, layer, "mlp.gate")) * self._linear(normed, layer, "mlp.up")
        return flow + self._linear(gated, layer, "mlp.down")

    def _linear(self, flow: Tensor, layer: int, name: str) -> Tensor:
        return linear(flow, self._weights[f"model.layers.{layer}.{name}_proj.weight"])

    def _norm(self, flow: Tensor, name: str) -> Tensor:
        return rms_norm(flow, flow.shape[-1:], self._weights[f"{name}.weight"], self._epsilon)
