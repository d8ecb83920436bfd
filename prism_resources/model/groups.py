"""Which weights of a layer the study key `matrices` selects."""

import re
from collections.abc import Iterator, Sequence

from torch import Tensor, nn

from prism_resources.errors import SettingError

MATRIX_GROUPS = ("attention", "mlp")
GROUPS = (*MATRIX_GROUPS, "norms")
UNCLASSIFIED = "unclassified"
# Searched in class names, whose prefix is the architecture's name and may itself contain "Moe".
CLASS_PATTERNS = {
    "attention": re.compile(r"Attention(?!DecoderLayer)|(Attn|MLA|DeltaNet)$"),
    "mlp": re.compile(
        r"MLP|Mlp|FeedForward|FFN|(?i:moe(block|layer)?|experts?|router|intermediate|output)$"
    ),
}
# Feed-forward modules with no class of their own, directly in the layer, as in OPT and CTRL.
BARE_MLP_NAMES = ("fc1", "fc2", "ffn", "mlp")


def classify_matrix(layer: nn.Module, path: str) -> str:
    """Return the group of the outermost module on `path` whose class is in CLASS_PATTERNS."""
    module, module_names = layer, path.split(".")[:-1]
    for name in module_names:
        module = module.get_submodule(name)
        for group, pattern in CLASS_PATTERNS.items():
            if pattern.search(type(module).__name__):
                return group
        if "Norm" in type(module).__name__:  # a gated norm contains a small MLP
            return UNCLASSIFIED
    return "mlp" if module_names and module_names[0] in BARE_MLP_NAMES else UNCLASSIFIED


def classify_weights(layer: nn.Module) -> Iterator[tuple[str, str, Tensor]]:
    """Yield (group, module name, tensor) for each matrix and norm of `layer`, but no biases."""
    for path, weight in layer.named_parameters():
        name = path.removesuffix(".weight")
        if "Norm" in type(layer.get_submodule(path.rpartition(".")[0])).__name__:
            if name != path:
                yield "norms", name, weight
        elif weight.ndim > 1 and not name.endswith("bias"):
            yield classify_matrix(layer, path), name, weight


def matches_selector(selector: str, group: str, name: str) -> bool:
    return selector == group if selector in GROUPS else f".{selector}." in f".{name}."


def select_layer_weights(layer: nn.Module, selectors: Sequence[str] = GROUPS) -> dict[str, Tensor]:
    """Return the weights of `layer` whose group or name is in `selectors`, by module name.

    "attention" and "mlp" together select every matrix. One alone raises SettingError if an
    unclassified matrix may belong to it: to "attention" if its name contains "attn" or
    "attention", otherwise to "mlp".
    """
    selects_all = set(MATRIX_GROUPS) <= set(selectors)
    selected, ambiguous = {}, []
    for group, name, weight in classify_weights(layer):
        if (selects_all and group != "norms") or any(
            matches_selector(selector, group, name) for selector in selectors
        ):
            selected[name] = weight
        elif group == UNCLASSIFIED:
            likely_group = "attention" if re.search("attn|attention", name.lower()) else "mlp"
            if likely_group in selectors:
                ambiguous.append(name)
    if ambiguous:
        example = f", such as {', '.join(list(selected)[:8])}" if selected else ""
        raise SettingError(
            f"matrices: cannot classify {', '.join(ambiguous[:8])} of {type(layer).__name__} as "
            f"attention or mlp. List module names in matrices instead{example}, or list both "
            '"attention" and "mlp" to lesion every matrix.'
        )
    return selected
