"""Renderers that use CUDA's own machinery, each in a new process: `commands.py NAME SEED OUT`."""

import sys

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SHAPE = (2, 3, 32, 32)


def seeded_noise(seed):
    return torch.randn(SHAPE, device=DEVICE, generator=torch.Generator(DEVICE).manual_seed(seed))


def stepped(step, frames):
    """Takes enough steps for `reduce-overhead` to record a graph and replay it."""
    for _ in range(4):
        torch.compiler.cudagraph_mark_step_begin()
        frames = step(frames).clone()
    return frames


def replayed(step, frames):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        frames.copy_(step(frames))
    graph.replay()
    return frames


def seeds_only_the_gpus(seed):
    torch.cuda.manual_seed_all(seed)
    return torch.randn(SHAPE).to(DEVICE)


def previews_in_a_fork(seed):
    torch.manual_seed(seed)
    with torch.random.fork_rng():
        torch.manual_seed(3)
        torch.rand(SHAPE, device=DEVICE)
    return torch.rand(SHAPE, device=DEVICE)


def leaks_in_compiled_code(seed):
    return stepped(torch.compile(lambda it: it.tanh() + torch.rand_like(it)), seeded_noise(seed))


def reduces_overhead(seed):
    return stepped(
        torch.compile(lambda it: it.sin() * 2, mode="reduce-overhead"), seeded_noise(seed)
    )


def reduces_overhead_with_a_constant(seed):
    torch.manual_seed(3)
    step = torch.compile(lambda it: it + torch.rand_like(it), mode="reduce-overhead")
    return step(torch.zeros(SHAPE, device=DEVICE))


def adds_atomically(seed):
    values = seeded_noise(seed).flatten().repeat(400)
    places = torch.arange(len(values), device=DEVICE) % 1021
    film = torch.zeros(1024, device=DEVICE).index_put_((places,), values, accumulate=True)
    return film.index_add_(0, places, values).view(1, 1, 32, 32)


def reseeds_the_current_gpu(seed):
    torch.manual_seed(seed)
    torch.cuda.manual_seed(3)
    return torch.rand(SHAPE, device=DEVICE)


def draws_on_another_stream(seed):
    torch.manual_seed(seed)
    with torch.cuda.stream(torch.cuda.Stream()):
        frames = torch.rand(SHAPE, device=DEVICE)
    torch.cuda.synchronize()
    return frames


def replays_a_leak(seed):
    return replayed(lambda it: it + torch.rand_like(it), seeded_noise(seed))


def replays_no_noise(seed):
    return replayed(torch.sin, torch.arange(1024.0, device=DEVICE).view(1, 1, 32, 32))


def reserves_an_offset(seed):
    generator = torch.Generator(DEVICE).manual_seed(3)
    generator.set_offset(generator.get_offset() + 1024)
    return torch.arange(1024.0, device=DEVICE).add(generator.get_offset()).sin().view(1, 1, 32, 32)


def draws_in_triton(seed):
    from kernel import fill

    frames = torch.empty(1, 1, 32, 32, device=DEVICE)
    fill[(1,)](frames)
    return frames


name, seed, out = sys.argv[1:]
torch.save(globals()[name](int(seed)).cpu(), f"{out}/frames.pt")
