import pytest

from registry import BadInput
from registry.compat.targets.op_list import read_op_list

LISTING = "# npu\nir 9\nopset 11..17\nopset com.microsoft 1\n\nConv\nResize 13..17  # nearest\nGelu 20+\nmy.org.Op\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "ops.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
        target = read_op_list("npu", tmp_path / "ops.txt")
        ops = {
            op: [(definition.since, definition.until) for definition in definitions]
            for op, definitions in target.ops.items()
        }
        return target.ir, target.opsets, ops

    return read


@pytest.mark.parametrize(
    "text",
    [
        LISTING,
        "\ufeff" + LISTING.replace("\n", "\r\n"),
        LISTING.replace("\n", "\r"),
        LISTING.replace(" ", "\t"),
        LISTING.replace(" ", "\xa0"),
        LISTING.replace(" ", ";").replace("\n", ";;\n"),
        LISTING.replace(" ", ",").replace("Conv", '"Conv"'),
        LISTING.replace("..", "-"),
        LISTING.replace("..", "\u2013"),
        LISTING.replace("20+", "20"),
        LISTING.upper().replace("MY.ORG.OP", "my.org.Op"),
        LISTING.replace("Conv", "ai.onnx.Conv").replace("Gelu", "onnx.Gelu"),
    ],
)
def test_list_reads_the_same_however_it_was_saved(read, text):
    ops = {"Conv": [(1, None)], "Resize": [(13, 17)], "Gelu": [(20, None)], "my.org.Op": [(1, None)]}
    assert read(text) == (9, {"ai.onnx": (11, 17), "com.microsoft": (1, 1)}, ops)


def test_op_may_have_several_ranges_on_one_line_or_on_several(read):
    assert read("Pad ..10 13..17\nPad 19+") == (None, {}, {"Pad": [(1, 10), (13, 17), (19, None)]})


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("Covn", "Did you mean Conv"),
        ("Operator,Opset", "'Operator' is not an ONNX op"),
        ("Conv.", "not an ONNX op"),
        ("Resize13..17", "not an ONNX op"),
        ("Conv, Relu", "one op on each line"),
        ("Conv 17..11", "not a range"),
        ("Conv,11,17", "'11 17' is ambiguous"),
        ("Conv 11 -17", "ambiguous"),
        ("opset,11,17", "'11' is not a domain"),
        ("opset version 17", "'version' is not a domain"),
        ("opset 13", "given twice"),
        ("ir 8", "given twice"),
    ],
)
def test_line_that_could_be_misread_is_refused_by_number(read, line, message):
    with pytest.raises(BadInput, match=f"ops.txt, line 3: .*{message}") as caught:
        read(f"ir 9\nopset 17\n{line}\nRelu\n")
    assert caught.value.code == "bad-target"


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "lists no op"), ("ir 9", "lists no op"), ("Conv".encode("utf-16"), "not UTF-8"), ("#" * 2**21, "too long")],
    ids=["empty", "limits alone", "utf-16", "huge"],
)
def test_file_that_is_no_list_is_refused(read, text, message):
    with pytest.raises(BadInput, match=message):
        read(text)
