"""SigLIP's vision and text towers as PyTorch modules. The graphs that ship in the package are exported from these."""

import math
from typing import Any

import numpy as np
import torch
from transformers import SiglipTextConfig, SiglipTextModel, SiglipVisionConfig, SiglipVisionModel

from sfumato.encoders.networks.network import Network, ParameterGroup, pool_tokens
from sfumato.encoders.networks.token_merging import merge_tokens
from sfumato.encoders.weights.parts import TEXT_MODEL_PART, VISION_MODEL_PART, get_siglip_part

# The first layers determine which tokens act as registers. In bf16, rounding occasionally changes that selection and
# with it the whole output vector, so these layers form a separate stage that runs in float32.
STEM_LAYER_COUNT = 4
# Tokens are merged after this layer. Merging earlier changes the pooled output too much.
TOKEN_MERGE_DEPTH = 8
# The checkpoint's configuration equals the defaults of transformers, except for this value.
VOCABULARY_SIZE = 256_000


class Stem(torch.nn.Module):
    """The patch embedding and the first `STEM_LAYER_COUNT` transformer layers.

    Along axis 1, the output holds the tokens and then the token mean of each of `depths` that is within the stem.
    """

    positions: torch.Tensor

    def __init__(self, model: Any, input_size: int, depths: tuple[int, ...]) -> None:
        super().__init__()
        embeddings = model.embeddings
        # `patches` (the patch embedding) and `positions` (the position embeddings) are `state_dict` keys.
        self.patches = embeddings.patch_embedding
        self.layers = model.encoder.layers[:STEM_LAYER_COUNT]
        self.depths = depths
        tokens = torch.empty(1, (input_size // embeddings.patch_size) ** 2, embeddings.embed_dim)
        self.register_buffer("positions", embeddings.interpolate_pos_encoding(tokens, input_size, input_size).detach())

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        scaled = pixels.permute(0, 3, 1, 2).float() / 127.5 - 1
        tokens = self.patches(scaled).flatten(2).transpose(1, 2) + self.positions
        token_means = []
        for depth, layer in enumerate(self.layers, 1):
            tokens = layer(tokens, None)
            if depth in self.depths:
                token_means.append(pool_tokens(tokens)[:, None])
        return torch.cat([tokens, *token_means], 1)


class Trunk(torch.nn.Module):
    """The transformer layers after the stem, and the attention pooling head.

    Along axis 1, the output holds the feature blocks: the pooled output, and then the token mean of each of `depths`.
    If `merged_token_count` is set, patch features follow: the mean of each 2×2 group of tokens before merging.
    """

    def __init__(self, model: Any, token_count: int, depths: tuple[int, ...], merged_token_count: int | None) -> None:
        super().__init__()
        self.layers = model.encoder.layers[STEM_LAYER_COUNT:]
        self.pool: Any = torch.nn.ModuleList([model.post_layernorm, model.head])
        self.token_count = token_count
        self.depths = depths
        self.merged_token_count = merged_token_count

    def forward(self, stem_output: torch.Tensor) -> torch.Tensor:
        tokens = stem_output[:, : self.token_count]
        token_means = [
            stem_output[:, self.token_count + index]
            for index, depth in enumerate(self.depths)
            if depth <= STEM_LAYER_COUNT
        ]
        patch_counts = None
        attention_bias = None
        patch_features = []
        for depth, layer in enumerate(self.layers, STEM_LAYER_COUNT + 1):
            tokens = layer(tokens, None if attention_bias is None else attention_bias[:, None, None])
            if depth in self.depths:
                token_means.append(pool_tokens(tokens, patch_counts))
            if self.merged_token_count and depth == TOKEN_MERGE_DEPTH:
                patch_features = [_compute_patch_features(tokens, math.isqrt(self.token_count) // 2)]
                tokens, patch_counts = merge_tokens(tokens, self.merged_token_count)
                # Proportional attention: a merged token receives as much attention as its patches would have.
                attention_bias = patch_counts.log()
        pooled = self._apply_attention_pooling(tokens, attention_bias).float()
        feature_blocks = torch.stack([pooled, *token_means], 1)
        return torch.cat([feature_blocks, *patch_features], 1)

    def _apply_attention_pooling(self, tokens: torch.Tensor, attention_bias: torch.Tensor | None) -> torch.Tensor:
        """Return the output of SigLIP's pooling head, with `attention_bias` (n, token_count) added to its scores.

        The head has a single query. The key projection is folded into that query, and the value projection is applied
        after the weighted average, which avoids projecting every token twice.
        """
        norm, head = self.pool
        attention = head.attention
        tokens = norm(tokens)
        shape = (3, attention.num_heads, attention.head_dim)
        query_weight, key_weight, value_weight = attention.in_proj_weight.view(*shape, -1).unbind()
        # The key bias adds the same constant to every score, so it does not affect the softmax.
        query_bias, _, value_bias = attention.in_proj_bias.view(shape).unbind()
        query = query_weight @ head.probe.flatten() + query_bias
        folded_query = (query[:, None] @ key_weight)[:, 0] / attention.head_dim**0.5
        scores = folded_query @ tokens.transpose(1, 2)
        if attention_bias is not None:
            scores = scores + attention_bias[:, None]
        averages = scores.softmax(-1) @ tokens
        values = (averages[:, :, None] @ value_weight.transpose(1, 2))[:, :, 0] + value_bias
        pooled = attention.out_proj(values.flatten(1))
        return pooled + head.mlp(head.layernorm(pooled))


def _compute_patch_features(tokens: torch.Tensor, grid_size: int) -> torch.Tensor:
    """Apply layer normalisation and 2×2 average pooling to `tokens`, giving shape (n, grid_size**2, dimension)."""
    normalised = torch.nn.functional.layer_norm(tokens, tokens.shape[-1:])
    # Written as a matrix product, the pooling takes negligible time in OpenVINO.
    axis_pooling = np.eye(grid_size, dtype=np.float32).repeat(2, axis=1) / 2
    pooling_matrix = torch.tensor(np.kron(axis_pooling, axis_pooling), device=tokens.device)
    return (pooling_matrix @ normalised).float()


class VisionTower(Network):
    """SigLIP's pretrained vision transformer, split into a `Stem` and a `Trunk`.

    Args:
        input_size: The side of the square input, in pixels.
        depths: The layers, counted from 1, whose token means are feature blocks.
        merged_token_count: The number of tokens that remain after `TOKEN_MERGE_DEPTH`, or None to merge no tokens.
    """

    def __init__(self, input_size: int, depths: tuple[int, ...], merged_token_count: int | None = None) -> None:
        super().__init__()
        model = _load_pretrained_model(SiglipVisionModel, SiglipVisionConfig(), VISION_MODEL_PART)
        self.stem = Stem(model, input_size, depths)
        self.trunk = Trunk(model, self.stem.positions.shape[1], depths, merged_token_count)
        self.eval()

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.trunk(self.stem(pixels))

    def compute_feature_blocks(self, pixels: torch.Tensor) -> torch.Tensor:
        return self(pixels)[:, : 1 + len(self.trunk.depths)]

    def get_stages(self) -> list[torch.nn.Module]:
        return [self.stem, self.trunk]

    def get_parameter_groups(self) -> list[ParameterGroup]:
        """Return a group for the patch embedding and for each layer. The pooling head belongs to the last layer."""
        modules = (self.stem.patches, *self.stem.layers, *self.trunk.layers)
        groups = [list(module.parameters()) for module in modules]
        groups[-1].extend(self.trunk.pool.parameters())
        return groups


class TextTower(torch.nn.Module):
    """Maps token embeddings of shape (n, 64, 768) to vectors in the space of the vision tower's pooled output."""

    def __init__(self) -> None:
        super().__init__()
        model = _load_pretrained_model(SiglipTextModel, SiglipTextConfig(vocab_size=VOCABULARY_SIZE), TEXT_MODEL_PART)
        self.positions = model.embeddings.position_embedding.weight
        self.layers = model.encoder.layers
        self.norm = model.final_layer_norm
        self.head = model.head
        self.eval()

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        tokens = tokens + self.positions
        for layer in self.layers:
            tokens = layer(tokens, None)
        return self.head(self.norm(tokens[:, -1]))


def _load_pretrained_model(model_class: Any, config: Any, part_name: str) -> Any:
    """Return `model_class(config)` with the weights of the checkpoint part `part_name`."""
    with torch.device("meta"):
        model = model_class(config)
    tensors = get_siglip_part(part_name).open_verified()
    # Checkpoint keys have the prefix "vision_model." or "text_model.".
    state_dict = {name.partition(".")[2]: torch.from_numpy(tensors[name]) for name in tensors}
    model.load_state_dict(state_dict, assign=True)
    # This buffer is not in the checkpoint, so it is still on the meta device.
    position_count = model.embeddings.position_ids.shape[1]
    model.embeddings.position_ids = torch.arange(position_count)[None]
    return model
