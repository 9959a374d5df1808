"""A result in a real Jupyter kernel, and its HTML in a real browser."""

import shutil

import pytest
from jupyter_client.manager import start_new_kernel
from playwright.sync_api import sync_playwright

LOAD = "import numpy as np\nramp = np.linspace(0, 1, 768).reshape(16, 16, 3)"
CHECK = """import seedprobe

def render(seed):
    np.random.seed(seed)
    np.random.seed(42)  # <b>overwrites</b>
    print("rendering")
    return np.random.rand(16, 16, 3)

seedprobe.check(render)"""


@pytest.fixture
def run_cell():
    manager, client = start_new_kernel(kernel_name="python3")

    def run(code):
        shown = {}
        reply = client.execute_interactive(
            code, timeout=120, output_hook=lambda it: shown.update(it["content"].get("data", {}))
        )
        assert reply["content"]["status"] == "ok", reply["content"]
        return shown

    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_a_result_shows_as_the_html_report_with_the_guilty_line_of_its_cell(run_cell):
    run_cell(LOAD)
    shown = run_cell(CHECK)
    assert "--> <cell 2>:5:5" in shown["text/plain"]
    # The kernel's own threads and sockets are no part of the renderer.
    quiet = run_cell("seedprobe.check(lambda seed: print('x', flush=True) or ramp).verdict")
    assert quiet["text/plain"] == "'deterministic'"

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_content("<h1 id=notebook>Notebook</h1>")
        style = "JSON.stringify({...getComputedStyle(notebook)})"
        before = page.evaluate(style)
        page.evaluate("it => document.body.insertAdjacentHTML('beforeend', it)", shown["text/html"])
        assert page.evaluate(style) == before
        assert page.locator("mark").first.inner_text() == "np.random.seed(42)"
        assert "<cell 2>:5" in page.inner_text(".seedprobe")
        assert "# <b>overwrites</b>" in page.inner_text(".seedprobe")
        header = page.locator(".seedprobe header")
        assert header.evaluate("it => getComputedStyle(it).borderLeftColor") == "rgb(192, 38, 45)"
        assert page.locator(".seedprobe img").first.evaluate("it => it.naturalWidth") == 16
