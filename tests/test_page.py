"""The HTML report, in a real browser."""

import copy
import json
import shutil

import pytest
from playwright.sync_api import sync_playwright
from projects import shader

BROWSER = shutil.which("chromium")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not BROWSER, reason="needs Chromium")]
CASES = 'yield Case("<img src=x onerror=alert(1)>", groups=1, expected={"dst": np.ones(1, np.uint32)})'


@pytest.fixture
def open_page(project):
    with sync_playwright() as playwright:
        page, trouble = playwright.chromium.launch(executable_path=BROWSER).new_page(), []
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("dialog", lambda dialog: trouble.append(dialog))
        page.on("request", lambda request: request.url.endswith(".html") or trouble.append(request.url))

        def opened(name):
            page.goto((project / name).as_uri())
            return page

        yield opened
        assert trouble == []


@pytest.fixture
def result(project):
    project.kernel(
        glsl=shader("dst[0] = 2u; // </script>\nif (dst[0] == 5u)\n dst[0] = 3u;\n"), cases=CASES, name="wrong"
    )
    project.kernel("axes.n = [1, 2]", shader("dst[0] = 1u; dst[{{ n }}] = 1u;"), CASES, name="stray")
    return project.json("verify", "--emulate", "--html", "page.html", status=1)


def test_findings_are_grouped_filtered_and_shown_in_the_source(result, open_page):
    page = open_page("page.html")
    files, findings = page.locator("section.file:visible h3 code"), page.locator(".finding:visible")
    assert files.all_text_contents() == ["templates/stray.comp.j2", "templates/wrong.comp.j2"]
    page.select_option("[name=kind]", "wrong_result")
    assert (files.count(), findings.count(), page.locator("output").inner_text()) == (1, 1, "1 of 2 findings")
    assert not page.locator(".marked:visible").count()
    findings.get_by_text("show in the source").click()
    assert page.locator(".marked:visible").inner_text().endswith("dst[0] = 2u; // </script>")
    assert page.locator(".unreached:visible").inner_text() == " dst[0] = 3u;"
    page.select_option("[name=kind]", "")
    page.fill("[name=text]", "STRAY_N2")
    assert (findings.count(), page.locator("details.kernel tbody th:visible").all_text_contents()) == (1, ["stray_n2"])


def test_it_takes_two_thousand_variants(project, result, open_page):
    first = result["variants"][0]
    result["variants"] = [copy.deepcopy(first) | {"name": f"v{n:04}", "kernel": f"k{n % 150}"} for n in range(2000)]
    for n, variant in enumerate(result["variants"]):
        variant["findings"][0] |= {"file": f"k{n % 150}.comp"}
    project.write({"many.json": json.dumps(result)})
    project.run("report", "many.json", "--html", "many.html")
    page = open_page("many.html")
    assert (page.locator(".finding").count(), page.locator("tbody tr:visible").count()) == (150, 0)
    page.fill("[name=text]", "v1234")
    page.locator("details.kernel:visible summary").click()
    assert (page.locator(".finding:visible").count(), page.locator("tbody th:visible").inner_text()) == (1, "v1234")
