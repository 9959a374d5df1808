"""Renderers that replay CUDA graphs, or reserve Philox numbers for a kernel of their own."""

import functools

import torch
from machinery import SHAPE, compiled, ramp, seeded_noise, stepped
from torch.nn.functional import scaled_dot_product_attention


def captured(step, frames, *generators):
    """A graph that takes one step on `frames`, in place."""
    graph = torch.cuda.CUDAGraph()
    for generator in generators:
        graph.register_generator_state(generator)
    with torch.cuda.device(frames.device), torch.cuda.graph(graph, stream=torch.cuda.Stream()):
        frames.copy_(step(frames))
    return graph


def replayed(step, frames, *generators):
    graph = captured(step, frames, *generators)
    for _ in range(3):
        graph.replay()
    return frames


def with_grain(frames):
    return frames / 2 + torch.randn_like(frames)


def seeded(seed, device):
    torch.manual_seed(seed)
    return replayed(with_grain, ramp(device))


def fixed_beside_a_seeded_start(seed, device):
    torch.manual_seed(3)
    return replayed(with_grain, seeded_noise(seed, device))


def leaks(seed, device):
    return replayed(with_grain, seeded_noise(seed, device))


def all_fixed(seed, device):
    torch.manual_seed(3)
    return replayed(with_grain, ramp(device))


def no_noise(seed, device):
    def attend(frames):
        return scaled_dot_product_attention(*[frames.half()] * 3)

    return replayed(attend, ramp(device))


def own_generator_is_fixed(seed, device):
    torch.manual_seed(seed)
    generator = torch.Generator(device).manual_seed(3)

    def step(frames):
        return frames + torch.randn(SHAPE, device=device, generator=generator)

    return replayed(step, ramp(device), generator)


def leaks_at_two_lines(seed, device):
    def step(frames):
        offsets = torch.rand(3, 32, 32, device=device)
        return with_grain(frames) + offsets

    return replayed(step, seeded_noise(seed, device))


def rarely_flips(seed, device):
    def step(frames):
        return torch.where(torch.rand(1, device=device) < 1e-6, -frames, frames)

    return replayed(step, seeded_noise(seed, device))


def rarely_speckles(seed, device):
    def step(frames):
        return torch.where(torch.rand_like(frames) < 1e-9, 9, frames)

    return replayed(step, seeded_noise(seed, device))


def has_a_fixed_choice(seed, device):
    torch.manual_seed(3)
    return replayed(
        lambda it: torch.where(torch.rand(1, device=device) < 1e-6, -it, it), ramp(device)
    )


def switches_to_a_fixed_generator(seed, device):
    default, fixed = default_generator(device), torch.Generator(device).manual_seed(3)
    own = default.graphsafe_get_state()

    def step(frames):
        default.graphsafe_set_state(fixed)
        frames = with_grain(frames)
        default.graphsafe_set_state(own)
        return frames

    return replayed(step, seeded_noise(seed, device), fixed)


@functools.cache
def kept_graph(device):
    frames = torch.zeros(SHAPE, device=device)
    return frames, captured(with_grain, frames)


def leaks_in_a_kept_graph(seed, device):
    frames, graph = kept_graph(device)
    frames.copy_(seeded_noise(seed, device))
    graph.replay()
    return frames.clone()


def seeds_a_kept_graph(seed, device):
    torch.manual_seed(seed)
    return leaks_in_a_kept_graph(0, device) - seeded_noise(0, device) / 2


def compiled_without_noise(seed, device):
    return stepped(compiled(lambda it: it.sin() * 2, has_graphs=True), ramp(device))


def compiled_and_seeded(seed, device):
    torch.manual_seed(seed)
    return stepped(compiled(with_grain, has_graphs=True), ramp(device))


def compiled_and_leaking(seed, device):
    return stepped(compiled(with_grain, has_graphs=True), seeded_noise(seed, device))


def compiled_and_fixed(seed, device):
    torch.manual_seed(3)
    return stepped(compiled(with_grain, has_graphs=True), ramp(device))


def kernel(key, offset, device):
    """Stands for a kernel that makes its own noise from a Philox state."""
    phase = (key % 9973) * 7 + offset
    return ((torch.arange(6144, device=device) + phase) * 12.9898).sin().view(SHAPE)


def default_generator(device):
    torch.cuda.init()
    return torch.cuda.default_generators[torch.device(device).index or 0]


def by_offset(generator):
    key, offset = generator.initial_seed(), generator.get_offset()
    generator.set_offset(offset + 8)
    assert generator.get_offset() == offset + 8
    return kernel(key, offset, generator.device)


def by_a_helper(generator):
    def read():
        return generator.initial_seed(), generator.get_offset()

    key, offset = read()
    generator.set_offset(offset + 8)
    return kernel(key, offset, generator.device)


def by_a_distant_helper(generator):
    def read():
        return (lambda: (generator.initial_seed(), generator.get_offset()))()

    key, offset = read()
    generator.set_offset(offset + 8)
    return kernel(key, offset, generator.device)


def by_state(generator):
    state = generator.get_state()
    key, offset = state.view(torch.int64).tolist()
    state.view(torch.int64)[1] += 8
    generator.set_state(state)
    return kernel(key, offset, generator.device)


def by_torchs_call(generator):
    key, offset, _ = generator.philox_state(8)
    return kernel(key.item(), offset.item(), generator.device)


def reserves(seed, device, way, seeding):
    """Reserves noise from the default generator, which has the seed, a constant or none."""
    if seeding != "none":
        torch.manual_seed(seed if seeding == "seed" else 3)
    noise = globals()[way](default_generator(device))
    return noise + seeded_noise(seed, device) / 4 if seeding == "none" else noise


def reserves_beside_the_seed(seed, device, seeding):
    return reserves(seed, device, "by_a_distant_helper", seeding) + seeded_noise(seed, device) / 4


def saves_and_restores(seed, device):
    generator = default_generator(device)
    state, offset = generator.get_state(), generator.get_offset()
    generator.set_offset(offset)
    generator.set_state(state)
    return ramp(device)
