"""Cards as people save them."""

import pytest

from registry.records.limits import CARD_CHARS
from tests.support.models import mlp


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_file_with_a_byte_order_mark_is_read_as_a_readme_and_as_a_card(encoding, cli, registry, tmp_path):
    readme = tmp_path / "README.md"
    readme.write_bytes("\ufeff# Café\r\n語".encode(encoding))
    registry.push(mlp(), name="net", attach=[readme])
    assert cli("describe", "net").stdout.endswith("\n# Café\n語\n")
    assert cli.json("describe", "net", "--card", readme)["card"] == "# Café\n語"


@pytest.mark.parametrize("extra", [0, 1])
def test_a_readme_is_cut_by_characters(extra, registry, tmp_path):
    (tmp_path / "README.md").write_text("語" * (CARD_CHARS + extra), "utf-8")
    registry.push(mlp(), name="net", attach=[tmp_path / "README.md"])
    card = registry.about("net").card
    assert (card.count("語"), "is cut" in card) == (CARD_CHARS, bool(extra))
