"""The network that serves is the network that was trained."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

from gridcls.model.base.frozen_network import FrozenNetwork
from gridcls.model.base.pretrained import shipped
from gridcls.model.paper_network import PaperNetwork
from gridcls.model.recipe import BASE


def assert_same_function(network, precision, tolerance):
    frozen = FrozenNetwork(network.recipe, network.arrays(), precision)
    for count in 1, 7:
        steps = np.random.default_rng(count).normal(size=(count, *network.sizes[:2]))
        with torch.no_grad():
            exact = copy.deepcopy(network).double()
            maps, expected = exact.encoder.convolutions(torch.tensor(steps)), exact(torch.tensor(steps))
        found = frozen(steps)
        for one, other in (
            (found.maps, maps.permute(2, 0, 1)),
            (found.context, expected.context),
            (found.weights, expected.weights),
            (found.fused, expected.fused),
            (frozen.head(found.fused), expected.logits),
        ):
            assert one.dtype == precision
            np.testing.assert_allclose(one, other.numpy(), atol=tolerance, rtol=0)


@pytest.mark.parametrize("kind", ["phasor", "waveform"])
@pytest.mark.parametrize(("precision", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-11)])
def test_it_equals_torch_on_the_shipped_weights(kind, precision, tolerance):
    assert_same_function(shipped(kind).network, precision, tolerance)


@pytest.mark.parametrize("layers", [1, 3])
def test_it_equals_torch_with_other_sizes_and_weights_of_any_sign(layers):
    recipe = replace(BASE, conv_channels=(6, 10, 7), conv_width=5, hidden=12, layers=layers, expert_width=9)
    with torch.random.fork_rng([]):
        torch.manual_seed(layers)
        network = PaperNetwork(recipe, 5, 32, 3).eval()
        for name, part in network.state_dict().items():
            if part.is_floating_point():
                part.uniform_(0.1 if name.endswith("running_var") else -0.7, 0.7)
    assert_same_function(network, np.float64, 1e-11)


def test_a_gate_that_it_would_compute_wrongly_is_refused():
    with pytest.raises(ValueError, match="softmax"):
        FrozenNetwork(replace(BASE, gate="printed"), shipped("phasor").state, np.float32)


@pytest.mark.parametrize("kind", ["phasor", "waveform"])
def test_a_base_models_answer_is_the_same_alone_and_in_a_batch(kind):
    model = shipped(kind)
    steps = np.random.default_rng(0).normal(size=(70, *model.sizes[:2])).astype(np.float32)
    together, alone = model.assess(steps), [model.assess(one[None]) for one in steps]
    for name, values in vars(together).items():
        np.testing.assert_array_equal(values, np.concatenate([getattr(one, name) for one in alone]))
