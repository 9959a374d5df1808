"""A chain has the program's own lines that led to a draw."""

import random

import torch


def helper(generator=None):
    return torch.randn(2, generator=generator)


def test_a_chain_runs_outwards_from_the_draw_and_leaves_out_torch(record):
    def inner():
        return 2 * torch.nn.functional.dropout(torch.ones(4))

    def outer():
        return inner()

    [draw] = record(outer).draws()
    sites = draw["chain"]["sites"]
    assert [(it["function"], it["file"]) for it in sites] == [
        ("inner", __file__),
        ("outer", __file__),
    ]
    assert sites[0]["line"] == inner.__code__.co_firstlineno + 1
    assert sites[0]["text"][sites[0]["column"] - 1 :].startswith("torch.nn.functional.dropout(")
    assert draw["chain"]["api"] == "dropout"


def test_two_calls_on_a_line_have_two_chains_and_a_loop_has_one(record):
    def render():
        for _ in range(2):
            random.random(), random.random()

    ids = [it["chain"]["id"] for it in record(render).draws()]
    assert ids[0] != ids[1] and ids[:2] == ids[2:]


def test_a_helper_that_was_given_no_generator_is_marked(record):
    def marks(*arguments):
        [draw] = record(lambda: helper(*arguments)).draws()
        assert (draw["chain"]["api"], draw["op"]) == ("randn", "normal_")
        return [(it["forwards_none"], it["has_generator"]) for it in draw["chain"]["sites"]]

    assert marks() == [(True, False), (False, False)]
    assert marks(torch.Generator()) == [(False, True), (False, False)]


def test_only_an_installed_librarys_import_is_setup(new_trial, write):
    for module in ("site-packages/installed.py", "own.py"):
        write(module, "import random\nrandom.random()")
    trial = new_trial().run("-c", "import installed, own", path=["site-packages"])
    [noise], [_hash_seed, setup] = trial.draws(), trial.draws("setup")
    sites = [it["chain"]["sites"][0] for it in (noise, setup)]
    names = [(it["file"].rpartition("/")[2], it["library"]) for it in sites]
    assert names == [("own.py", False), ("installed.py", True)]
