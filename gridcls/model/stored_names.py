"""The names under which a model's parts are saved: for each class, {Python attribute: stored name}.

When an attribute is renamed, change its key here. Never change a stored name: files of format 1 hold them.
A field may be added if it has a default, which is what older files then get.
"""

from gridcls.model.encoder import Encoder, TransformerBlock
from gridcls.model.estimator import Fitted
from gridcls.model.experts import Forest, Neighbours, Ridge
from gridcls.model.mixture import Mixture
from gridcls.model.paper_model import PaperModel
from gridcls.model.paper_network import PaperNetwork
from gridcls.model.preprocess import Preprocessor
from gridcls.model.recipe import Recipe
from gridcls.model.rehearsal import RehearsalSet
from gridcls.model.score_network import ScoreNetwork
from gridcls.model.site.head import Head
from gridcls.model.site.router import Router
from gridcls.model.site.site_model import BaseReader, SiteExperts, SiteModel
from gridcls.model.solved_experts import SolvedExperts
from gridcls.model.views import Kernels, Scaler
from gridcls.signals.signal import Signal

FIELDS: dict[type, dict[str, str]] = {
    Fitted: {"mixture": "mixture", "memory": "memory", "examples": "examples", "positions": "positions"},
    RehearsalSet: {"windows": "windows", "codes": "codes", "weights": "weights"},
    Mixture: {
        "preprocessor": "preprocessor",
        "solved_experts": "panel",
        "network": "network",
        "appearance": "appearance",
        "anchors": "anchors",
        "prototypes": "prototypes",
        "indicators": "indicators",
        "sharpness": "sharpness",
    },
    PaperModel: {
        "preprocessor": "preprocessor",
        "network": "network",
        "appearance": "appearance",
        "anchors": "anchors",
        "prototypes": "prototypes",
        "indicators": "indicators",
    },
    SiteModel: {
        "preprocessor": "preprocessor",
        "network": "network",
        "scaler": "scaler",
        "experts": "experts",
        "router": "router",
        "metric": "metric",
        "known": "known",
        "anchors": "anchors",
        "prototypes": "prototypes",
        "sharpness": "sharpness",
    },
    BaseReader: {"signal": "signal", "recipe": "recipe", "centre": "centre", "spread": "spread"},
    SiteExperts: {"head": "head", "forest": "forest"},
    Head: {"landmarks": "landmarks", "weights": "weights"},
    Router: {"log_prior": "log_prior", "by_class": "by_class"},
    Preprocessor: {
        "signal": "signal",
        "recipe": "recipe",
        "centre": "centre",
        "spread": "spread",
        "kernels": "kernels",
        "kernel_scaler": "kernel_scaler",
        "quantile_scaler": "quantile_scaler",
    },
    Signal: {
        "kind": "kind",
        "sample_rate_hz": "sample_rate_hz",
        "nominal_frequency_hz": "nominal_frequency_hz",
        "channels": "channels",
    },
    Kernels: {"mixing": "mixing", "weights": "weights", "levels": "levels", "slopes": "slopes"},
    Scaler: {"mean": "mean", "gain": "gain"},
    SolvedExperts: {
        "names": "names",
        "class_count": "class_count",
        "kernels": "kernels",
        "neighbours": "neighbours",
        "forest": "forest",
    },
    Ridge: {"weights": "weights", "bias": "bias"},
    Neighbours: {"columns": "columns", "gains": "gains", "landmarks": "landmarks", "ridge": "ridge"},
    Forest: {
        "roots": "roots",
        "feature": "feature",
        "threshold": "threshold",
        "children": "children",
        "scores": "scores",
        "depth": "depth",
    },
    Recipe: {
        "experts": "experts",
        "shares": "shares",
        "gate": "gate",
        "pretrained": "pretrained",
        "physical": "physical",
        "steps": "steps",
        "kernel_count": "kernel_count",
        "quantile_depth": "quantile_depth",
        "quantile_count": "quantile_count",
        "trees": "trees",
        "conv_channels": "conv_channels",
        "conv_width": "conv_width",
        "hidden": "hidden",
        "layers": "layers",
        "dropout": "dropout",
        "expert_width": "expert_width",
        "updates": "updates",
        "batch_size": "batch_size",
        "learning_rate": "learning_rate",
        "router_rate": "router_rate",
        "augmentation": "augmentation",
        "copies": "copies",
        "max_unlabelled": "max_unlabelled",
        "prototype_loss": "prototype_loss",
        "contrastive_loss": "contrastive_loss",
        "balance_loss": "balance_loss",
        "balance_each_sample": "balance_each_sample",
        "temperature": "temperature",
        "confidence": "confidence",
        "prototype_rate": "prototype_rate",
        "warm_up": "warm_up",
        "pool_rounds": "pool_rounds",
    },
}

# Layers, parameters and buffers. Inside torch's own modules the names are torch's: `weight`, or a position.
LAYERS: dict[type, dict[str, str]] = {
    ScoreNetwork: {
        "encoder": "encoder",
        "experts": "experts",
        "router": "router",
        "router_bias": "router_bias",
        "head": "head",
        "projection": "projection",
        "log_prior": "log_prior",
    },
    PaperNetwork: {
        "encoder": "encoder",
        "experts": "experts",
        "router": "router",
        "router_bias": "router_bias",
        "head": "head",
        "projection": "projection",
        "log_prior": "log_prior",
    },
    Encoder: {
        "convolutions": "convolutions",
        "project": "project",
        "positions": "positions",
        "blocks": "blocks",
        "norm": "norm",
    },
    TransformerBlock: {
        "norm": "norm",
        "query": "query",
        "key_value": "key_value",
        "mix": "mix",
        "feed": "feed",
    },
}
