"""A model in another format, sent as one file."""

import numpy as np
import pytest

from tests.support import caffe, ncnn, tensorflow, tflite

WEIGHTS = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.mark.parametrize("builder", [tflite, tensorflow])
def test_an_upload_is_named_after_its_format(builder, tmp_path, server, api):
    path = builder.small_model(tmp_path, WEIGHTS)
    assert api("PUT", "models/net", data=path.read_bytes()).status_code == 200
    (graph,) = server.local.show("net").graphs
    assert (graph.path, graph.weights.parameters) == (path.name, 6)
    assert api("GET", "files/net").data == path.read_bytes()


@pytest.mark.parametrize("builder", [ncnn, caffe])
def test_half_of_a_pair_is_refused_with_advice_that_can_be_followed(builder, tmp_path, api):
    response = api("PUT", "models/net", data=builder.small_model(tmp_path, WEIGHTS).read_bytes())
    assert response.status_code >= 400 and "`registry push`" in response.text and "beside" not in response.text
