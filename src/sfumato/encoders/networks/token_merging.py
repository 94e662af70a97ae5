"""Token merging (ToMe, Bolya et al., 2023), which speeds up a transformer by averaging similar tokens."""

import torch
from torch.nn import functional


def merge_tokens(tokens: torch.Tensor, merged_token_count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Reduce `tokens` to `merged_token_count` tokens by bipartite soft matching.

    Each token with an even index is matched to the most similar token with an odd index, and the best matches are
    averaged. At most half of the tokens can therefore be removed.

    Returns:
        The merged tokens, with shape (n, merged_token_count, dimension), and the number of input tokens in each.
    """
    indices = torch.arange(tokens.shape[1], device=tokens.device)
    normalised = functional.layer_norm(tokens, tokens.shape[-1:])
    similarities, best_matches = (normalised[:, ::2] @ normalised[:, 1::2].transpose(1, 2)).max(-1)
    # `sources` indexes the even tokens, and `best_matches` the odd tokens.
    sources = similarities.topk(int(tokens.shape[1]) - merged_token_count).indices
    # The index of the token that each token is merged into. It is the token's own index if it is retained.
    destinations = indices.expand(tokens.shape[0], -1).scatter(1, 2 * sources, 2 * best_matches.gather(1, sources) + 1)
    retained_indices = ((destinations == indices) * (indices + 1)).topk(merged_token_count).indices
    membership = (retained_indices[:, :, None] == destinations[:, None]).to(tokens.dtype)
    patch_counts = membership.sum(-1)
    return membership @ tokens / patch_counts[..., None], patch_counts
