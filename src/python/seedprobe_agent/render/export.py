"""A `.pt2` file from `torch.export`, which is run on the example inputs that it was saved with."""

import inspect
import re
from typing import Any

from .. import chains
from ..injection import GlobalSeed
from ..protocol import RefusalError
from ..session import Session
from . import Render, as_argument, device, refuse_unknown, standing_for, texts_now
from .arguments import parse

_FRAME = re.compile(r'File "(.*?)", line (\d+), in (\S+)')


def load(session: Session, path: str, texts: dict[str, str]) -> Render:
    import torch

    chosen = device(session)
    try:
        program = torch.export.load(path)
    except Exception as error:
        raise RefusalError(
            f"torch {torch.__version__} cannot load {path} ({type(error).__name__}); is it whole, "
            "and from `torch.export.save` in this release?"
        ) from None
    if not program.example_inputs:
        raise RefusalError(f"{path} has no example inputs; call it from a function, with `--call`")
    if chosen != "cpu":
        from torch.export.passes import move_to_device_pass

        program = move_to_device_pass(program, chosen)
    module = program.module()
    args, kwargs = program.example_inputs
    examples = dict(zip(inspect.signature(module.forward).parameters, args)) | kwargs
    refuse_unknown(texts, [name for name in examples if name != "seed"])

    def like(example: Any, new: Any) -> Any:
        if not isinstance(example, torch.Tensor):
            return new
        return torch.as_tensor(new, dtype=example.dtype, device=chosen).expand_as(example).clone()

    class Interpreter(torch.fx.Interpreter):
        """Gives each draw the lines that its node was exported from."""

        def run_node(self, node: torch.fx.Node) -> Any:
            places = reversed(_FRAME.findall(node.meta.get("stack_trace") or ""))
            sites = (chains.site_at(file, int(line), name) for file, line, name in places)
            known = Session.current().chains
            known.exported_sites = tuple(it for it in sites if "/torch/" not in it.file)
            try:
                return super().run_node(node)
            finally:
                known.exported_sites = ()

    def render(seed: int) -> Any:
        given = {name: parse(text) for name, text in texts_now(texts).items()}
        given["seed"] = as_argument(seed)
        inputs = [like(it, given.get(name, it)) for name, it in examples.items()]
        if "seed" not in examples:
            Session.current().watchers[GlobalSeed].set(seed)
        with torch.no_grad():
            return Interpreter(module).run(*inputs)

    return standing_for(module, render)
