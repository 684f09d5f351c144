"""The paper's equations against values worked out by hand or with plain arithmetic."""

import math

import numpy as np
import pytest
import torch

from gridcls.model import prototypes
from gridcls.model.gate import gate_weights
from gridcls.model.losses import balance_loss, contrastive_loss, prototype_loss
from gridcls.model.paper_network import PaperNetwork
from gridcls.model.recipe import PAPER


def tensor(rows):
    return torch.tensor(rows, dtype=torch.float32)


def close(actual, expected, tolerance=1e-5):
    np.testing.assert_allclose(torch.as_tensor(actual).detach(), expected, atol=tolerance)


def printed_gate(routing):
    """Eq. 7 and 11, term by term."""
    terms = [p * math.exp(-((p - 1 / len(routing)) ** 2) / (2 * (p * (1 - p)) ** 2)) for p in routing]
    return [term / sum(terms) for term in terms]


@pytest.mark.parametrize(
    ("routing", "expected"),
    [
        ([0.25] * 4, [0.25] * 4),
        ([0.4, 0.3, 0.2, 0.1], printed_gate([0.4, 0.3, 0.2, 0.1])),
        # Computed directly, float32 gives 0/0 here.
        ([0.97, 0.01, 0.01, 0.01], [0.0002, 0.3333, 0.3333, 0.3333]),
        ([0.9, 0.05, 0.03, 0.02], [0, 1, 0, 0]),
        ([1.0], [1.0]),
    ],
)
def test_the_printed_gate(routing, expected):
    close(gate_weights(tensor([routing]).log(), "printed"), [expected], 1e-4)


@pytest.mark.parametrize("gate", ["softmax", "printed", "sharpened"])
def test_a_saturated_gate_has_finite_weights_and_gradients(gate):
    scores = tensor([[200, 0, -200, 0]]).requires_grad_()
    weights = gate_weights(scores.log_softmax(1), gate)
    weights[0, 0].backward()
    close(weights.sum(), 1)
    assert scores.grad.isfinite().all()


def test_the_sharpened_gate_raises_the_favoured_expert():
    # Deviations of ±0.3 over a standard deviation of 0.4.
    high, low = 0.8 * math.exp(0.75), 0.2 * math.exp(-0.75)
    close(gate_weights(tensor([[0.8, 0.2]]).log(), "sharpened"), [[high / (high + low), low / (high + low)]])


def test_the_network_routes_and_fuses_as_in_equations_3_to_12():
    torch.manual_seed(0)
    network = PaperNetwork(PAPER, tracks=2, steps=40, classes=3).eval()
    torch.nn.init.normal_(network.router, std=0.1)
    torch.nn.init.normal_(network.router_bias, std=0.1)
    output = network(torch.randn(1, 2, 40))
    value = {name: part.numpy() for name, part in network.state_dict().items()}

    context = output.context[0].detach().numpy()
    experts = np.maximum(value["experts.weight"] @ context + value["experts.bias"], 0).reshape(4, 128)
    scores = [math.exp(value["router"][e] @ experts[e] + value["router_bias"][e]) for e in range(4)]
    weights = printed_gate([score / sum(scores) for score in scores])
    close(output.weights, [weights])
    close(output.fused, [sum(weight * expert for weight, expert in zip(weights, experts, strict=True))])


def test_the_paper_preset_has_the_sizes_of_the_paper():
    network = PaperNetwork(PAPER, tracks=1, steps=80, classes=2)
    widths = [layer.out_channels for layer in network.modules() if isinstance(layer, torch.nn.Conv1d)]
    assert widths == [32, 64, 64]
    # What its Table 3 adds for the experts and the router.
    assert sum(part.numel() for part in (*network.experts.parameters(), network.router)) == 66_560


def test_balance_is_the_divergence_from_the_prior():
    routing, uniform = tensor([[0.8, 0.2], [0.2, 0.8]]).log(), tensor([0.5, 0.5]).log()
    close(balance_loss(routing, uniform, each_sample=True), 0.8 * math.log(1.6) + 0.2 * math.log(0.4))
    close(balance_loss(routing, uniform, each_sample=False), 0)


def test_prototype_prediction_weights_the_indicators_by_distance():
    centres, indicators = tensor([[3, 4], [0, 1]]), tensor([[0.9, 0.1], [0.2, 0.8]])
    first = math.exp(-5) / (math.exp(-5) + math.exp(-1))
    expected = [0.9 * first + 0.2 * (1 - first), 0.1 * first + 0.8 * (1 - first)]
    close(prototypes.prototype_prediction(tensor([[0, 0]]), centres, indicators), [expected])


def test_a_window_on_its_prototype_has_a_finite_gradient():
    fused = tensor([[1, 0]]).requires_grad_()  # as with one label in a class
    prototypes.prototype_prediction(fused, torch.eye(2), torch.eye(2))[0, 0].backward()
    assert fused.grad.isfinite().all()


def test_prototypes_move_with_two_windows_one_window_and_none():
    centres, values = tensor([[0, 0], [4, 4], [7, 7]]), tensor([[3, 0], [0, 6], [8, 4]]).requires_grad_()
    moved = prototypes.moved(centres, values, torch.tensor([0, 0, 1]), torch.ones(3), rate=0.5)
    close(moved, [[0.5 * 3 / 3, 0.5 * 6 / 3], [4 + 0.5 * 4 / 2, 4], [7, 7]])
    assert not moved.requires_grad


def test_a_window_counts_by_its_confidence():
    moved = prototypes.moved(
        tensor([[0]]), tensor([[6], [99]]), torch.tensor([0, 0]), tensor([0.5, 0]), rate=1
    )
    close(moved, [[0.5 * 6 / 1.5]])


def test_indicators_move_toward_the_head_and_sum_to_one():
    moved = prototypes.moved_indicators(
        torch.ones(2, 2), tensor([[1, 0]]), torch.tensor([0]), torch.ones(1), 1
    )
    close(moved, [[1 / 1.5, 0.5 / 1.5], [0.5, 0.5]])


def test_admission_needs_confidence_and_agreement():
    weak, strong = tensor([[0.95, 0.05], [0.85, 0.15], [0.02, 0.98]]), tensor([[0.6, 0.4]] * 3)
    codes, weights = prototypes.admitted(weak, strong, threshold=0.9)
    assert codes.tolist() == [0, 0, 1]
    close(weights, [0.95, 0, 0])


def contrast(weak, strong, temperature):
    """Eq. 23 to 25 with loops, leaving each anchor out of its own denominator."""
    rows, total = [row / np.linalg.norm(row) for row in (*weak, *strong)], 0
    for i, row in enumerate(rows):
        terms = [math.exp(row @ other / temperature) for other in rows]
        total -= math.log(terms[(i + len(weak)) % len(rows)] / (sum(terms) - terms[i]))
    return total / len(rows)


def test_contrastive_losses_compare_windows_and_classes():
    weak, strong = np.random.default_rng(0).random((2, 5, 3))
    close(contrastive_loss(tensor(weak), tensor(strong), 0.2), contrast(weak, strong, 0.2))
    close(prototype_loss(tensor(weak), tensor(strong), 0.2), contrast(weak.T, strong.T, 0.2))
    close(contrastive_loss(torch.eye(2), torch.eye(2), 0.5), math.log(1 + 2 * math.exp(-2)))


def test_a_class_absent_from_the_batch_leaves_the_prototype_loss_finite():
    predicted = tensor([[0.9, 0.1, 0], [0.3, 0.7, 0]]).requires_grad_()
    loss = prototype_loss(predicted, predicted.detach(), 0.2)
    loss.backward()
    assert loss.isfinite()
    assert predicted.grad.isfinite().all()
