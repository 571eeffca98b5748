"""What can be checked of the manual without running it."""

import re

from absl.testing import absltest, parameterized

from tests.support import base, manual, surface


def written(name, parameters):
    """Writes a signature as the manual does."""
    words = []
    for parameter, kind, default in parameters:
        if kind == "KEYWORD_ONLY" and "*" not in words:
            words.append("*")
        stars = "**" if kind == "VAR_KEYWORD" else ""
        words.append(stars + parameter if default is None else f"{parameter}={default}")
    return f"`{name}({', '.join(words)})`"


def text_of(page):
    return " ".join((base.ROOT / page).read_text().split())


class DocsTest(parameterized.TestCase):
    @parameterized.parameters(*manual.PAGES)
    def test_links(self, name):
        page = base.ROOT / name
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / (target or page.name)
            self.assertTrue(linked.exists(), target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
                self.assertIn(anchor, slugs)

    def test_the_api_page_has_each_functions_signature(self):
        text = text_of("docs/api.md")
        for name, parameters in surface.signatures().items():
            if name[0].islower():
                self.assertTrue(written(name, parameters) in text, written(name, parameters))

    def test_the_api_page_has_each_member_under_its_class(self):
        sections = re.split(r"(?m)^### ", (base.ROOT / "docs/api.md").read_text())
        for name, members in surface.members().items():
            (section,) = (s for s in sections if name in s.partition("\n")[0].split())
            # Every sequence has the first two, and the methods for output are told once for all.
            for member in set(members) - {"count", "index"}:
                if not member.startswith("to_"):
                    self.assertRegex(section, rf"`(\w*\.)?{member}[`(]", name)


if __name__ == "__main__":
    absltest.main()
