"""Every setting of the model, and the presets."""

from dataclasses import dataclass, field, replace
from typing import Literal

from gridcls.signals.signal import Signal

Gate = Literal["softmax", "printed", "sharpened"]
EXPERTS = ("encoder", "kernels", "neighbours", "forest")
HEADS = 4  # of attention


@dataclass(frozen=True)
class Recipe:
    """The values here are those for waveforms from scratch. Equation numbers are the paper's."""

    # "encoder" may repeat: each is a layer on the one shared Transformer. The others are solved from views.
    experts: tuple[str, ...] = EXPERTS
    shares: dict[str, float] = field(  # the gate's starting point, before held-out evidence
        default_factory=lambda: {"encoder": 0.15, "kernels": 0.25, "neighbours": 0.3, "forest": 0.3}
    )
    gate: Gate = "softmax"
    pretrained: bool = (
        False  # the encoder is the base model's, and of the solved experts only the forest helps
    )

    # Views
    physical: bool = True  # physical tracks, where the signal has them, in place of the raw channels
    steps: int = 32  # the encoder and the kernels see at most this many
    kernel_count: int = 256
    quantile_depth: int = 2
    quantile_count: int = 6
    trees: int = 100

    # Network
    conv_channels: tuple[int, ...] = (32, 32, 32)
    conv_width: int = 3
    hidden: int = 32
    layers: int = 1
    dropout: float = 0.0
    expert_width: int | None = None  # None: one score for each class

    # Training
    updates: int = 80
    batch_size: int = 32
    learning_rate: float = 3e-3
    router_rate: float = 5e-4
    augmentation: Literal["keeping", "paper"] = "keeping"
    copies: int = 1  # weak and strong copies of each window
    max_unlabelled: int = 1000
    prototype_loss: float = 0.1  # α1
    contrastive_loss: float = 0.1  # α2
    balance_loss: float = 0.1  # α3
    balance_each_sample: bool = False  # Eq. 14 as printed; otherwise the batch's mean routing
    temperature: float = 0.2  # of Eq. 19 and 23
    confidence: float = 0.5  # δ
    prototype_rate: float = 0.5  # η
    warm_up: float = 0.2  # share of the updates in which only labels move the prototypes
    pool_rounds: int = 4  # passes of Eq. 16 over the whole pool, after training

    def __post_init__(self) -> None:
        if self.pretrained:
            if self.experts not in (("encoder", "forest"), ("encoder",), ("forest",)):
                raise ValueError(f"experts are {self.experts}: use the encoder, the forest, or both")
        elif "encoder" not in self.experts or not set(self.experts) <= set(EXPERTS) & set(self.shares):
            raise ValueError(
                f"experts are {self.experts}: use the encoder and any of {EXPERTS[1:]}, with shares"
            )
        if self.expert_width and self.solved:
            raise ValueError("solved experts give one score for each class: leave expert_width unset")

    @property
    def learned(self) -> int:
        return self.experts.count("encoder")

    @property
    def solved(self) -> tuple[str, ...]:
        return tuple(name for name in self.experts if name != "encoder")

    @property
    def expert_names(self) -> tuple[str, ...]:
        """In the order of the gate's weights."""
        numbered = (f"encoder-{number + 1}" for number in range(self.learned))
        return (*(["encoder"] if self.learned == 1 else numbered), *self.solved)


WAVEFORM = Recipe()
PHASOR = replace(
    WAVEFORM, shares={"encoder": 0.15, "kernels": 0.4, "neighbours": 0.15, "forest": 0.3}, kernel_count=192
)
GENERIC = replace(
    WAVEFORM,
    shares={"encoder": 0.1, "kernels": 0.6, "neighbours": 0.08, "forest": 0.22},
    physical=False,
    steps=512,
    kernel_count=320,
    quantile_depth=6,
    quantile_count=16,
    conv_channels=(16, 32, 32),
    conv_width=7,
)
PAPER = replace(
    GENERIC,
    experts=("encoder",) * 4,
    gate="printed",
    steps=256,
    quantile_depth=2,
    conv_channels=(32, 64, 64),
    hidden=128,
    dropout=0.35,
    expert_width=128,
    updates=240,
    batch_size=8,
    learning_rate=3e-4,
    router_rate=3e-4,
    augmentation="paper",
    # The least that the paper tries. Once a few labels are learned, these two losses alone steer Adam.
    prototype_loss=0.001,
    contrastive_loss=0.001,
    balance_each_sample=True,
    confidence=0.9,
    pool_rounds=0,
)
SITE = replace(
    WAVEFORM,
    pretrained=True,
    experts=("encoder", "forest"),
    shares={"encoder": 0.5, "forest": 0.5},
    pool_rounds=1,
)
# The paper's network as the base models have it, and its pretraining.
BASE = replace(
    WAVEFORM,
    experts=("encoder",) * 4,
    conv_channels=(64, 64),
    hidden=64,
    layers=2,
    expert_width=64,
    updates=1800,
    batch_size=96,
    learning_rate=4e-3,
    contrastive_loss=0.3,
    prototype_rate=0.05,
)


def recipe_for(preset: "str | Recipe", signal: Signal | None) -> Recipe:
    if isinstance(preset, Recipe):
        return preset
    if preset == "paper":
        return PAPER
    if preset == "default" and signal and signal.kind != "generic":
        return SITE
    if preset in ("default", "scratch"):
        return {"waveform": WAVEFORM, "phasor": PHASOR}.get(signal.kind if signal else "", GENERIC)
    raise ValueError(f"preset is {preset!r}: use 'default', 'scratch' or 'paper'")
