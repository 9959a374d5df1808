"""The value that an `--arg` gets, and the generator that a pipeline does."""

import inspect
from typing import Optional, Union

import pytest

from seedprobe_agent.protocol import RefusalError
from seedprobe_agent.render.arguments import parse
from seedprobe_agent.render.diffusers import first_that_fits


def pipeline(
    prompt: Union[str, list[str]] = None,  # noqa: RUF013, UP007
    num_images_per_prompt: Optional[int] = 1,  # noqa: UP045
    negative_prompt=None,
    num_videos_per_prompt=1,
    output_type: "str | None" = "pil",
    extras: "dict[str, float] | None" = None,
    fast=False,
    size=None,
):
    pass


def given(name, text):
    return parse(text, inspect.signature(pipeline).parameters[name])


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("prompt", "1984", "1984"),
        ("prompt", '["a", "b"]', ["a", "b"]),
        ("prompt", "[masterpiece] a fox", "[masterpiece] a fox"),
        ("negative_prompt", "None", "None"),
        ("num_images_per_prompt", "2", 2),
        ("num_videos_per_prompt", "2", 2),
        ("output_type", "np", "np"),
        ("output_type", "None", None),
        ("extras", '{"scale": 0.5}', {"scale": 0.5}),
        ("fast", "no", False),
        ("fast", "True", True),
        ("size", "(64, 32)", (64, 32)),
    ],
)
def test_a_value_has_the_type_of_its_parameter(name, text, value):
    assert given(name, text) == value and type(given(name, text)) is type(value)


@pytest.mark.parametrize(("name", "text"), [("fast", "maybe"), ("num_images_per_prompt", "two")])
def test_a_text_that_does_not_fit_is_refused(name, text):
    with pytest.raises(RefusalError, match=name):
        given(name, text)


def test_a_pipeline_that_refuses_a_gpus_generator_gets_the_cpus_from_then_on():
    calls = []

    def on_gpu(seed):
        calls.append(seed)
        raise ValueError("Cannot generate a cpu tensor from a generator of type cuda.")

    render = first_that_fits([on_gpu, lambda seed: -seed])
    assert [render(1), render(2), calls] == [-1, -2, [1]]
    with pytest.raises(ZeroDivisionError):
        first_that_fits([lambda seed: seed / 0, on_gpu])(3)
