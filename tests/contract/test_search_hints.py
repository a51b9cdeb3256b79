"""A suspect term gets a hint and a corrected query, whether or not anything matches."""

import pytest

from registry import BadInput
from tests.support.models import conv, mlp


@pytest.fixture
def zoo(registry):
    labels = {"tags": {"team": "vision"}, "metrics": {"accuracy": 0.9}, "alias": "production"}
    registry.push(mlp(width=4, producer_name="pytorch"), name="nlp/bert", **labels)
    for name in ("first", "second"):
        registry.push(mlp(width=4, activation="Softsign", opset=13), name=name)
    registry.push(conv(), name="softsign-free")


def test_suspect_terms_are_corrected(registry, zoo):
    corrections = {
        "Softsign": ("op:Softsign", 2),
        "-softsign op:MatMul": ("-op:Softsign op:MatMul", 1),
        "pytorch": ("producer:pytorch", 1),
        "op:MatMul -op:Rleu": ("op:MatMul -op:Relu", 2),
        "op:Conv OR op:Rleu>=1": ("op:Conv OR op:Relu>=1", 2),
        "opset>=17": ("opset:>=17", 2),
        "(opset >= 17) op=Conv": ("(opset:>=17) op:Conv", 1),
        "operator!=Conv": ("-op:Conv", 3),
        "accuracy>0.5 team=vision": ("metric:accuracy>0.5 tag:team=vision", 1),
        "tags.team = 'vision'": ("tag:team=vision", 1),
        "opset:17..13": ("opset:13..17", 4),
        "metric:accuracy=1..0.5": ("metric:accuracy=0.5..1", 1),
        "pushed:2999-01-01..2001-01-01": ("pushed:2001-01-01..2999-01-01", 4),
        "input:float32[?,4": ("input:float32[?,4]", 3),
        "input:float32[?, 4 op:Relu": ("input:float32[?, 4] op:Relu", 1),
        "producer:pytroch": ("producer:pytorch", 1),
        "name:bert alias:prod": ("name:nlp/bert alias:production", 1),
        "tag:team=visoin metric:acuracy>0.5": ("tag:team=vision metric:accuracy>0.5", 1),
    }
    for query, (corrected, total) in corrections.items():
        hits = registry.search(query)
        assert hits.hints, query
        assert (hits.suggestion.query, hits.suggestion.total) == (corrected, total)
        again = registry.search(corrected)
        assert (again.total, again.hints) == (total, [])
        assert registry.ops(query).suggestion == hits.suggestion


def test_hint_leaves_the_meaning_of_the_query(registry, zoo):
    assert [hit.name for hit in registry.search("Softsign")] == ["softsign-free"]
    assert registry.search("op:MatMul -op:Rleu").total == 3


def test_sound_queries_get_no_correction(registry, zoo):
    for query in ("bert", '"Softsign"', '"opset>=17"', "op:Conv op:Relu", "metric:accuracy>2", "op:Conv>9", "-op:Conv"):
        assert registry.search(query).hints == [], query
    for query in ("-op:Softplus", "dtype:float16", "tag:team=audio"):
        hits = registry.search(query)
        assert (len(hits.hints), hits.suggestion) == (1, None), query


def test_errors_end_with_a_corrected_query(registry):
    for query, corrected in {
        "operator:Conv opset:17": "op:Conv opset:17",
        "-opertor:Conv": "-op:Conv",
        "has:nan|subgraph": "has:nan|subgraphs",
        "format:tflte": "format:tflite",
        "op: Conv": "op:Conv",
        "(op:Conv OR op:If": "(op:Conv OR op:If)",
    }.items():
        with pytest.raises(BadInput) as caught:
            registry.search(query)
        assert caught.value.message.splitlines()[-1] == f"Try this query: {corrected}"
