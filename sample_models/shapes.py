"""The training data: clips of one coloured disc or square that bounces around a dark field."""

import torch
from torch import Tensor

FRAMES = 8
SIZE = 32
RADIUS = 5.0
SPEED = 2.5
BACKGROUND = 0.08
COLOURS = torch.tensor([[1.0, 0.35, 0.25], [0.3, 0.9, 0.45], [0.3, 0.55, 1.0], [1.0, 0.85, 0.25]])


def paint(centres: Tensor, colours: Tensor, square: Tensor) -> Tensor:
    """Paints `[N, T, 2]` centres as `[N, T, 3, SIZE, SIZE]` frames with values in [-1, 1]."""
    axis = torch.arange(SIZE) + 0.5
    dx = (axis.view(1, SIZE) - centres[..., 0, None, None]).abs()
    dy = (axis.view(SIZE, 1) - centres[..., 1, None, None]).abs()
    distance = torch.where(square.view(-1, 1, 1, 1), torch.maximum(dx, dy), torch.hypot(dx, dy))
    cover = (RADIUS + 0.5 - distance).clamp(0, 1).unsqueeze(2)
    return (BACKGROUND + cover * (colours.view(-1, 1, 3, 1, 1) - BACKGROUND)) * 2 - 1


def random_clips(count: int) -> Tensor:
    """Clips with a random shape, colour, start and heading."""
    room = SIZE - 2 * RADIUS
    angle = torch.rand(count, 1) * 2 * torch.pi
    velocity = SPEED * torch.stack([angle.cos(), angle.sin()], dim=-1)
    travelled = torch.rand(count, 1, 2) * room + velocity * torch.arange(FRAMES).view(1, -1, 1)
    bounced = room - (travelled % (2 * room) - room).abs()
    colours = COLOURS[torch.randint(len(COLOURS), (count,))]
    return paint(RADIUS + bounced, colours, torch.rand(count) < 0.5)


def still() -> Tensor:
    """The `[1, 3, SIZE, SIZE]` image that every sample renderer animates: a centred red disc."""
    return paint(torch.full((1, 1, 2), SIZE / 2), COLOURS[:1], torch.tensor([False]))[0]
