"""The Transformer with FlashAttention on packed rows, so that a GPU computes on no padding."""

import functools

import torch
from torch import Tensor
from torch.nn import functional

from mtgraph.pipeline.io.logs import log
from mtgraph.pipeline.model.packing import Packed
from mtgraph.pipeline.model.transformer import Sentences, Transformer

_CAUSAL_WINDOW, _WHOLE_WINDOW = (-1, 0), (-1, -1)
# Several times what 16-bit rounding costs, and far below what a wrong mask does.
_TOLERANCE = 0.05


class UnpaddedTransformer(Transformer):
    """For where `flash_attention_works`."""

    def _attend(self, block: str, asking: Sentences, asked: Sentences, causal: bool) -> Tensor:
        (rows, packed), (memory, memory_packed) = asking, asked
        if self.dropout.attention:
            return super()._attend(block, asking, asked, causal)

        def project(letters: str, inputs: Tensor) -> Tensor:
            weight, bias = (self.joined(block, kind, letters).to(self.dtype) for kind in "Wb")
            return torch.addmm(bias, inputs, weight)

        if memory is rows:
            parts = _split(project("qkv", rows), packed, 3, self.heads)
        else:
            parts = _split(project("q", rows), packed, 1, self.heads)
            parts += _split(project("kv", memory), memory_packed, 2, self.heads)
        return _flash(parts, packed, memory_packed, causal=causal)


def _split(rows: Tensor, packed: Packed, parts: int, heads: int) -> tuple[Tensor, ...]:
    """Views of (tokens, heads, width / heads). The kernel would leave filler rows unwritten."""
    return rows[: packed.count].view(packed.count, parts, heads, -1).unbind(1)


def _flash(parts: tuple[Tensor, ...], packed: Packed, memory: Packed, *, causal: bool) -> Tensor:
    # Importing it takes seconds, which only a GPU should pay.
    from torch.nn.attention.varlen import varlen_attn

    queries, keys, values = parts
    starts = packed.starts.int(), memory.starts.int()
    window = _CAUSAL_WINDOW if causal else _WHOLE_WINDOW
    attended = varlen_attn(
        queries, keys, values, *starts, packed.longest, memory.longest, window_size=window
    )
    assert isinstance(attended, Tensor)
    return functional.pad(attended.flatten(1), (0, 0, 0, len(packed.tokens) - packed.count))


@functools.cache
# The first caller may be decoding, and the trial needs gradients.
@torch.inference_mode(False)
@torch.enable_grad()
def flash_attention_works(device: torch.device, dtype: torch.dtype, head_width: int) -> bool:
    """Which GPUs, types and widths it takes changes with torch's build, so it is tried."""
    try:
        if all(_agrees(device, dtype, head_width, causal=causal) for causal in (False, True)):
            return True
        cause = "its results differ from padded attention's"
    except (ImportError, RuntimeError, TypeError) as error:
        cause = str(error).partition("\n")[0]
    log.info(f"Attention is padded, since FlashAttention does not serve here: {cause}")
    return False


def _agrees(device: torch.device, dtype: torch.dtype, head_width: int, *, causal: bool) -> bool:
    heads, generator = 2, torch.Generator().manual_seed(1)
    packed = Packed.from_lists([[0] * length for length in (5, 1, 19)], device)
    noise = torch.randn(len(packed.tokens), 3 * heads * head_width, generator=generator)
    rows = noise.to(device, dtype).requires_grad_()
    grids = (packed.to_grid(part, heads) for part in rows.float().chunk(3, dim=1))
    queries, keys, values = grids
    mask = None if causal else packed.key_mask
    padded = functional.scaled_dot_product_attention(queries, keys, values, mask, is_causal=causal)

    def with_gradient(attended: Tensor) -> tuple[Tensor, Tensor]:
        real = attended[: packed.count].float()
        return real, torch.autograd.grad(real.square().sum(), rows)[0].float()

    found = with_gradient(_flash(_split(rows, packed, 3, heads), packed, packed, causal=causal))
    expected = with_gradient(packed.to_rows(padded))
    return all((a - b).norm() < _TOLERANCE * b.norm() for a, b in zip(found, expected, strict=True))
