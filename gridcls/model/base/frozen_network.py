"""A base model's `PaperNetwork` as it serves: the same function, in numpy, with all that is fixed folded in.

Its weights never train again. This is faster than torch, most of all on a few windows, and names an event
without the seconds that importing torch takes. A test holds it equal to `PaperNetwork`, the one to read.

Rows go by step and then by window, so that a shift in time is a slice and a layer is one matrix product.
Shapes: N windows, F tracks, L steps or tokens, C channels, H hidden, E experts, D expert width, K classes.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gridcls.model.recipe import HEADS, Recipe
from gridcls.model.softmax import softmax

Array = NDArray[Any]  # of the network's precision
_EPSILON = 1e-5  # of torch's norms


class FrozenOutput(NamedTuple):
    maps: Array  # (L, N, C) of the last convolution
    context: Array  # (N, H) Eq. 1
    weights: Array  # (N, E) Eq. 11
    fused: Array  # (N, D) Eq. 12


class Linear(NamedTuple):
    weight: Array  # (inputs, outputs)
    bias: Array

    def __call__(self, rows: Array) -> Array:
        result: Array = rows.dot(self.weight)
        result += self.bias
        return result


class PooledConvolution(NamedTuple):
    """A convolution, its batch norm, a ReLU and a max-pool of 2."""

    taps: Array  # (width, F, C) with the norm's gain
    bias: Array  # (C,) the norm's

    def __call__(self, steps: Array) -> Array:
        length, count, tracks = steps.shape
        rows, middle = steps.reshape(-1, tracks), len(self.taps) // 2
        maps = rows.dot(self.taps[middle])
        for away in range(1, middle + 1):
            shift = away * count
            maps[shift:] += rows[:-shift].dot(self.taps[middle - away])
            maps[:-shift] += rows[shift:].dot(self.taps[middle + away])
        pairs = maps.reshape(length // 2, 2, count, len(self.bias))
        # The bias and the ReLU keep the order of two values, so they come after the pool, on half as many.
        pooled: Array = np.maximum(pairs[:, 0], pairs[:, 1])
        pooled += self.bias
        return _relu(pooled)


class Block(NamedTuple):
    """A Transformer layer. Each layer norm's gain and bias are in the layers that read it."""

    query: Linear  # with attention's scale
    key_value: Linear
    mix: Linear
    feed_in: Linear
    feed_out: Linear

    def __call__(self, tokens: Array, length: int, wanted: int) -> Array:
        """The first `wanted` of each window's tokens (L × N, H), having attended to all `length` of them."""
        count, heads = len(tokens) // length, (HEADS, tokens.shape[1] // HEADS)
        normed = _normed(tokens)
        query = self.query(normed[: wanted * count]).reshape(wanted, count, *heads).transpose(1, 2, 3, 0)
        pairs = self.key_value(normed).reshape(length, count, 2, *heads).transpose(2, 1, 3, 0, 4)
        key, value = pairs[0], pairs[1]
        # With the keys first, since numpy is slow to reduce a short last axis.
        scores = np.empty((length, count, HEADS, wanted), tokens.dtype)
        np.matmul(key, query, out=scores.transpose(1, 2, 0, 3))
        attended = np.empty((wanted, count, *heads), tokens.dtype)
        np.matmul(softmax(scores, 0).transpose(1, 2, 3, 0), value, out=attended.transpose(1, 2, 0, 3))
        tokens = tokens[: wanted * count] + self.mix(attended.reshape(-1, tokens.shape[1]))
        tokens += self.feed_out(_relu(self.feed_in(_normed(tokens))))
        return tokens


class FrozenNetwork:
    def __init__(self, recipe: Recipe, state: Mapping[str, Array], precision: DTypeLike) -> None:
        """`state` is the `state_dict` of a `PaperNetwork`."""
        if recipe.gate != "softmax":
            raise ValueError(f"the gate is {recipe.gate!r}, and a base model's is 'softmax'")
        exact = {name: part.astype(np.float64) for name, part in state.items()}
        self.precision = precision

        def rounded(array: Array) -> Array:
            return np.ascontiguousarray(array, precision)

        def norm_gain(name: str) -> Array:
            return np.asarray(exact[f"{name}.weight"] * recipe.hidden**0.5)

        def linear(name: str, after_norm: str = "", scale: float = 1, centred: bool = False) -> Linear:
            weight, bias = exact[f"{name}.weight"].T * scale, exact[f"{name}.bias"] * scale
            if after_norm:
                bias = bias + exact[f"{after_norm}.bias"] @ weight
                weight = norm_gain(after_norm)[:, None] * weight
            return Linear(*(rounded(_centred(part) if centred else part) for part in (weight, bias)))

        def convolution(number: int) -> PooledConvolution:
            norm = f"encoder.convolutions.{number + 1}"
            gain = exact[f"{norm}.weight"] / np.sqrt(exact[f"{norm}.running_var"] + _EPSILON)
            bias = exact[f"{norm}.bias"] - gain * exact[f"{norm}.running_mean"]
            taps = exact[f"encoder.convolutions.{number}.weight"].T * gain
            return PooledConvolution(rounded(taps), rounded(bias))

        # Only layer norms read the tokens. So what is added to them is centred here, and no norm need do it.
        def block(name: str) -> Block:
            return Block(
                linear(f"{name}.query", f"{name}.norm", scale=(recipe.hidden // HEADS) ** -0.5),
                linear(f"{name}.key_value", f"{name}.norm"),
                linear(f"{name}.mix", centred=True),
                linear(f"{name}.feed.1", f"{name}.feed.0"),
                linear(f"{name}.feed.3", centred=True),
            )

        numbers = sorted(int(name.split(".")[2]) for name, part in state.items() if part.ndim == 3)
        self.convolutions = [convolution(number) for number in numbers]
        self.project = linear("encoder.project", centred=True)
        self.positions = rounded(_centred(exact["encoder.positions"]))
        self.blocks = [block(f"encoder.blocks.{number}") for number in range(recipe.layers)]
        self.gain, self.bias = rounded(norm_gain("encoder.norm")), rounded(exact["encoder.norm.bias"])
        self.experts, self.head = linear("experts"), linear("head")
        self.router = rounded(exact["router"])
        self.router_bias = rounded(exact["router_bias"] + exact["log_prior"])

    def __call__(self, steps: Array) -> FrozenOutput:
        """`steps` is (N, F, L). `head` makes logits (N, K) of the fused output."""
        # Turned in two moves, each of which stays in the cache: one move takes longer than both.
        maps = np.ascontiguousarray(steps.transpose(0, 2, 1)).transpose(1, 0, 2).astype(self.precision, "C")
        for convolution in self.convolutions:
            maps = convolution(maps)
        count, length = len(steps), len(self.positions)
        tokens = self.positions.repeat(count, axis=0)
        tokens[count:] += self.project(maps.reshape(-1, maps.shape[2]))
        for number, block in enumerate(self.blocks, 1):
            tokens = block(tokens, length, 1 if number == len(self.blocks) else length)
        context = _normed(tokens) * self.gain + self.bias
        experts = _relu(self.experts(context)).reshape(count, *self.router.shape)  # Eq. 3
        weights = softmax(np.vecdot(experts, self.router) + self.router_bias, 1)
        return FrozenOutput(maps, context, weights, (weights[:, None] @ experts)[:, 0])


def _centred(array: Array) -> Array:
    return np.asarray(array - array.mean(-1, keepdims=True))


def _normed(centred: Array) -> Array:
    """A layer norm, but for its bias, its gain and a factor of √H."""
    normed: Array = centred / np.sqrt(np.vecdot(centred, centred) + centred.shape[1] * _EPSILON)[:, None]
    return normed


def _relu(values: Array) -> Array:
    return np.maximum(values, 0, out=values)
