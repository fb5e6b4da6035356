"""Multi-head self-attention inside windows that do not overlap (Liu et al. 2021)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def _windows(x: Tensor, rows: int, columns: int) -> Tensor:
    """(B, H, W, C) to (B, windows, pixels, C), padded with zeros at the bottom and right."""
    x = F.pad(x, (0, 0, 0, -int(x.shape[2]) % columns, 0, -int(x.shape[1]) % rows))
    x = x.unflatten(2, (-1, columns)).unflatten(1, (-1, rows))
    return x.transpose(2, 3).flatten(3, 4).flatten(1, 2)


class WindowAttention(nn.Module):
    """A window shrinks to fit a smaller map. No pixel attends to padding."""

    def __init__(self, channels: int, width: int, heads: int, window: int) -> None:
        super().__init__()
        self.heads, self.window = heads, window
        self.qkv = nn.Linear(channels, 3 * width)
        self.project = nn.Linear(width, channels)
        self.offset_bias = nn.Parameter(torch.zeros(heads, 2 * window - 1, 2 * window - 1))

    def _bias(self, rows: int, columns: int) -> Tensor:
        """(heads, pixels, pixels): a learned score for each offset from a key to a query."""
        pixels = torch.arange(rows * columns, device=self.offset_bias.device)
        dy, dx = (at[:, None] - at + self.window - 1 for at in (pixels // columns, pixels % columns))
        return self.offset_bias[:, dy, dx]

    def forward(self, x: Tensor) -> Tensor:
        height, width = int(x.shape[2]), int(x.shape[3])
        rows, columns = min(self.window, height), min(self.window, width)
        qkv = _windows(self.qkv(x.permute(0, 2, 3, 1)), rows, columns)
        # Windows and heads share one axis: (B, windows·heads, pixels, head width).
        q, k, v = qkv.unflatten(3, (3, self.heads, -1)).permute(3, 0, 1, 4, 2, 5).flatten(2, 3).unbind()
        bias = self._bias(rows, columns)
        padding = _windows(bias.new_ones(1, height, width, 1), rows, columns) == 0
        bias = torch.where(padding[0, :, None, None, :, 0], -torch.inf, bias).flatten(0, 1)
        y = F.scaled_dot_product_attention(q, k, v, attn_mask=bias[None].to(q.dtype))
        y = y.unflatten(2, (rows, columns)).unflatten(1, (-1, -(-width // columns), self.heads))
        y = y.permute(0, 1, 4, 2, 5, 3, 6).flatten(5).flatten(3, 4).flatten(1, 2)
        return self.project(y[:, :height, :width]).permute(0, 3, 1, 2)
