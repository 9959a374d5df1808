"""Renderers that use CUDA's own machinery: queued seedings, streams, compilers and kernels."""

import torch

SHAPE = (2, 3, 32, 32)


def seeded_noise(seed, device):
    return torch.randn(SHAPE, device=device, generator=torch.Generator(device).manual_seed(seed))


def ramp(device):
    return torch.linspace(-1, 1, 6144, device=device).view(SHAPE)


def compiled(function, has_graphs=False):
    """Compiles with inductor. The stand-in runs no Triton kernel, so there it must call aten's."""
    options = {"triton.cudagraphs": has_graphs}
    if torch.cuda.get_device_name() == "stand-in":
        options["fallback_by_default"] = True
    return torch.compile(function, options=options)


def stepped(step, frames):
    """Takes enough steps for inductor to warm a graph up, to record it and to replay it."""
    for _ in range(4):
        torch.compiler.cudagraph_mark_step_begin()
        frames = step(frames).clone()
    return frames


def seeds_only_the_gpus(seed, device):
    torch.cuda.manual_seed_all(seed)
    return torch.randn(SHAPE).to(device)


def reseeds_the_current_gpu(seed, device):
    torch.manual_seed(seed)
    torch.cuda.manual_seed(3)
    return torch.rand(SHAPE, device=device)


def seeds_another_gpu(seed, device):
    torch.cuda.manual_seed(seed)
    return torch.rand(SHAPE, device=device)


def previews_in_a_fork(seed, device):
    torch.manual_seed(seed)
    with torch.random.fork_rng():
        torch.manual_seed(3)
        torch.rand(SHAPE, device=device)
    return torch.rand(SHAPE, device=device)


def draws_on_another_stream(seed, device):
    torch.manual_seed(seed)
    with torch.cuda.stream(torch.cuda.Stream()):
        frames = torch.rand(SHAPE, device=device)
    torch.cuda.synchronize()
    return frames


def moves_a_model(seed, device):
    torch.manual_seed(seed)
    return torch.nn.Conv2d(3, 3, 1).to(device)(torch.rand(SHAPE).to(device)).detach()


def leaks_after_compiled_code(seed, device):
    frames = torch.compile(torch.sin, backend="aot_eager")(seeded_noise(seed, device))
    return frames + torch.rand_like(frames)


def leaks_after_a_fork(seed, device):
    with torch.random.fork_rng():
        frames = seeded_noise(seed, device)
    return frames + torch.rand_like(frames)


def leaks_in_compiled_code(seed, device):
    return stepped(compiled(lambda it: it.tanh() + torch.rand_like(it)), seeded_noise(seed, device))


def compiles_with_triton(seed, device):
    frames = ramp(device)
    waves = torch.compile(lambda it: it.sin() * 2)(frames)
    # On the stand-in the kernel is built and launched, and leaves its result unwritten.
    return frames if torch.cuda.get_device_name() == "stand-in" else waves


def draws_in_triton(seed, device):
    from kernel import fill

    frames = ramp(device)
    fill[(1,)](frames)
    return frames


def adds_atomically(seed, device):
    values = seeded_noise(seed, device).flatten().repeat(400)
    places = torch.arange(len(values), device=device) % 1021
    return torch.zeros(1024, device=device).index_add_(0, places, values).view(1, 1, 32, 32)


def tries_xformers(seed, device):
    """diffusers' own self-test, with torch's attention in the place of xformers'."""
    from types import SimpleNamespace

    from diffusers.models import attention_processor

    attend = torch.nn.functional.scaled_dot_product_attention
    attention_processor.is_xformers_available = lambda: True
    attention_processor.xformers = SimpleNamespace(
        ops=SimpleNamespace(memory_efficient_attention=attend)
    )
    attention_processor.Attention(8).set_use_memory_efficient_attention_xformers(True)
    return seeded_noise(seed, device)
