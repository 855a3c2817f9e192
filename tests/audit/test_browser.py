import shutil

import polars as pl
import pytest

from evenrank.audit.results import audit_lists, audit_ratings

SCRIPT = "<script>console.error('ran')</script>"
LONG = "$x$_出品者_" + "very_long_" * 8
LAYOUT_FAULTS = """() => {
  const faults = [];
  if (document.documentElement.scrollWidth > innerWidth) faults.push("wider than the window");
  for (const box of document.querySelectorAll(".scroll"))
    if (box.scrollWidth > box.clientWidth) faults.push("a table is cut off");
  for (const chart of document.querySelectorAll(".chart")) {
    const texts = chart.querySelectorAll(".label, .figure, .ticks .track span");
    const boxes = [...texts].flatMap(each => {
      const range = document.createRange();
      range.selectNodeContents(each);
      return [...range.getClientRects()].map(box => [each, box]);
    });
    for (const [one, a] of boxes) for (const [other, b] of boxes)
      if (one !== other && a.left + 1 < b.right && b.left + 1 < a.right
          && a.top + 1 < b.bottom && b.top + 1 < a.bottom) faults.push(one.textContent);
  }
  return faults;
}"""


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)
    if program is None:
        pytest.skip("neither chromium nor google-chrome is on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture(scope="module", params=["lists", "arms", "ratings"])
def audit(request, market, lists, tmp_path_factory):
    users = market.users.with_columns(pl.col("age").replace({"18-24": SCRIPT, "60+": LONG}))
    items = market.items.with_columns(
        pl.col("seller_size").replace("small", SCRIPT),
        pl.col("country").replace("CA", LONG),
        seller=pl.lit("<img src=x>") + pl.col("seller"),
        title=pl.format(SCRIPT + "{}", "item_id"),
    )
    if request.param == "ratings":
        return audit_ratings(market.ratings, users=users, by=["gender", "age"], items=items)
    if request.param == "arms":
        policy = tmp_path_factory.mktemp("policy") / "policy.toml"
        floor = f'at_least = {{ seller_size = {{ "{SCRIPT}" = 0.5 }} }}'
        policy.write_text(f"caps = {{ seller = 1 }}\n[method]\n{floor}")
        log = lists.with_columns(
            policy=(pl.col("user_id") % 2).replace_strict({0: LONG, 1: SCRIPT}),
            timestamp=1_740_000_000 + 2_000 * pl.col("user_id"),
            click=pl.col("item_id") % 5 == 0,
            **{SCRIPT: 1.5},
        )
        options = {"arm": {"policy": LONG}, "value": SCRIPT, "title": SCRIPT + LONG}
        return audit_lists(log, items, policy=policy, **options)
    return audit_lists(
        market.candidates.with_columns(timestamp=1_740_000_000 + 2_000 * pl.col("user_id")),
        items,
        k=10,
        protect={"seller_size": [SCRIPT], "country": [LONG, "DE"]},
        provider="seller",
        baseline="catalogue",
        fail_under=0.8,
        before=market.candidates.with_columns(-pl.col("score")),
        candidates=market.candidates,
        test=market.test,
        users=users,
        by=["gender", "age"],
    )


@pytest.mark.parametrize(("width", "media"), [(1280, "screen"), (360, "screen"), (690, "print")])
def test_the_report_renders_alone_and_text_stays_text(browser, audit, tmp_path, width, media):
    report = tmp_path / "report.html"
    audit.write(report)
    page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
    complaints, requests = [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on("request", lambda request: requests.append(request.url))
    page.emulate_media(media=media)
    page.goto(report.as_uri())
    assert complaints == []
    assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]
    assert page.locator("script").count() == 0
    assert page.locator("#findings li").all_inner_texts() == audit.findings
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    for place in (".chart", "table"):
        assert SCRIPT in page.locator(place).first.inner_text()
    assert page.evaluate(LAYOUT_FAULTS) == []


def test_a_notebook_shows_the_report_without_taking_its_style(browser, audit):
    page = browser.new_page(offline=True)
    page.set_content(audit._repr_html_())
    assert page.locator("style, script").count() == 0
    assert (
        page.frame_locator("iframe").locator("#findings li").first.inner_text() == audit.findings[0]
    )


def test_the_demo_ends_with_both_reports(cli, tmp_path):
    ran = cli("demo", "-o", tmp_path)
    for name, planted in {"lists": "seller_size: small", "ratings": "age: 18-24"}.items():
        assert f"audit-{name}.html" in ran.err
        assert planted in (tmp_path / f"audit-{name}.html").read_text()
