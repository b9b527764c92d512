"""3 x 3 convolution with a quarter of the multiplications, for the CPU, where torch does them all."""

import torch

# Lavin and Gray's F(4 x 4, 3 x 3), from the points 0, ±1, ±2 and infinity.
# fmt: off
_TILE = [[4, 0, -5, 0, 1, 0], [0, -4, -4, 1, 1, 0], [0, 4, -4, -1, 1, 0],
         [0, -2, -1, 2, 1, 0], [0, 2, -1, -2, 1, 0], [0, 4, 0, -5, 0, 1]]
_FILTER = [[1 / 4, 0, 0], [-1 / 6, -1 / 6, -1 / 6], [-1 / 6, 1 / 6, -1 / 6],
           [1 / 24, 1 / 12, 1 / 6], [1 / 24, -1 / 12, 1 / 6], [0, 0, 1]]
_RESULT = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
# fmt: on
_TILES_AT_ONCE = 256


class WinogradConv(torch.nn.Module):
    """Stands in for a `Conv2d` with a 3 x 3 kernel and a padding of 1, on one channels-last image."""

    def __init__(self, conv: torch.nn.Conv2d) -> None:
        super().__init__()
        matrices = (torch.tensor(rows, dtype=torch.float32) for rows in (_TILE, _FILTER, _RESULT))
        self._into, filters, self._back = (torch.kron(matrix, matrix) for matrix in matrices)
        taps = conv.weight.detach().permute(2, 3, 1, 0)
        self._weights, self._bias = (filters @ taps.reshape(9, -1)).view(36, *taps.shape[2:]), conv.bias

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        image = batch[0].permute(1, 2, 0)
        (height, width, inputs), outputs = image.shape, self._weights.shape[2]
        across = -(-width // 4)
        band, result = 4 * max(1, _TILES_AT_ONCE // across), torch.empty(height, width, outputs)
        for top in range(0, height, band):
            rows = min(band, height - top)
            down, source = -(-rows // 4), image[max(top - 1, 0) : top + rows + 1]
            above = int(top == 0)
            padded = torch.nn.functional.pad(
                source, (0, 0, 1, 4 * across + 1 - width, above, 4 * down + 2 - above - len(source))
            )
            tiles = padded.unfold(0, 6, 4).unfold(1, 6, 4).permute(3, 4, 0, 1, 2).reshape(36, -1)
            products = torch.bmm((self._into @ tiles).view(36, -1, inputs), self._weights)
            blocks = (self._back @ products.view(36, -1)).view(4, 4, down, across, outputs)
            joined = blocks.permute(2, 0, 3, 1, 4).reshape(4 * down, 4 * across, outputs)
            torch.add(joined[:rows, :width], self._bias, out=result[top : top + rows])  # type: ignore[arg-type]
        return result[None].permute(0, 3, 1, 2)
