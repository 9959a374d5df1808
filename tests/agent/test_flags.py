"""The lines that turn flags on, as the agent holds them and as a user pastes them."""

from pathlib import Path

import torch

LINES = Path(__file__).with_name("flag_lines.txt").read_text().splitlines()
# Each way to undo a flag.
UNDOING = [
    ("deterministic-algorithms", "torch.use_deterministic_algorithms(False)"),
    ("deterministic-algorithms", "torch._inductor.config.deterministic = False"),
    ("tf32-off", "torch.set_float32_matmul_precision('high')"),
    ("tf32-off", "matmul.allow_tf32 = True"),
    ("tf32-off", "backends.cudnn.allow_tf32 = True"),
    ("tf32-off", "backends.cudnn.fp32_precision = 'tf32'"),
    ("cudnn-benchmark-off", "backends.cudnn.benchmark = True"),
    ("math-attention", "backends.cuda.enable_cudnn_sdp(True)"),
    ("reduced-precision-off", "matmul.allow_bf16_reduced_precision_reduction = True"),
    ("mkldnn-off", "backends.mkldnn.enabled = True"),
    ("mkldnn-deterministic", "backends.mkldnn.deterministic = False"),
    ("single-thread", "torch.set_num_threads(2)"),
]
# torch raises on reading an old switch for TF32 that disagrees with a new one.
PRELUDE = """
import torch, torch._inductor.config
backends, matmul = torch.backends, torch.backends.cuda.matmul
def check():
    assert torch.get_float32_matmul_precision() == "highest" and torch.get_num_threads() == 1
    assert torch.are_deterministic_algorithms_enabled() and torch._inductor.config.deterministic
    assert not (matmul.allow_tf32 or backends.cudnn.allow_tf32 or backends.cudnn.benchmark)
    assert not (backends.cuda.cudnn_sdp_enabled() or backends.mkldnn.enabled)
    assert backends.mkldnn.deterministic and not matmul.allow_bf16_reduced_precision_reduction
"""


def test_each_flag_is_held_against_each_way_to_undo_it(new_trial, write):
    write("undoes.py", PRELUDE + "".join(f"{line}; check()\n" for _, line in UNDOING))
    trial = new_trial(flags=sorted({flag for flag, _ in UNDOING}), flag_lines=LINES)
    resets = trial.run("undoes.py").events("reset")
    first = PRELUDE.count("\n") + 1
    lines = {(it["flag"], trial.find("chain", it["chain"])["sites"][0]["line"]) for it in resets}
    assert lines == {(flag, first + place) for place, (flag, _) in enumerate(UNDOING)}


def test_the_pasted_lines_turn_on_whatever_was_set_before(new_trial):
    undoing = [line for _, line in UNDOING] + ["backends.fp32_precision = 'tf32'"]
    code = "\n".join([PRELUDE, *undoing, *LINES, "check(); print('held')"])
    assert new_trial(watch=False).run("-c", code).stdout == "held\n"


def test_noting_ops_finds_those_that_ran_and_changes_nothing(record):
    picture, weight = torch.rand(2, 3, 64, 64), torch.rand(8, 3, 3, 3)

    def render():
        return torch.nn.functional.conv2d(picture, weight)

    trial = record(render, noted_ops=["convolution", "mkldnn_convolution", "_cudnn_rnn", "none"])
    assert [it["op"] for it in trial.events("ran")] == ["convolution", "mkldnn_convolution"]
    assert trial.one("environment")["notes_ops"]
    assert torch.equal(trial.result, render())
