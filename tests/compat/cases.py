"""Small graphs, written in onnx's text syntax."""

from onnx import parser

FLOATS = "(float[2] x) => (float[2] y) "


def parsed(text, imports='"": 18, "com.microsoft": 1, "ai.onnx.ml": 3, "local": 1, "my": 1', ir=8):
    return parser.parse_model(f"<ir_version: {ir}, opset_import: [{imports}]> g {text}")


def function(text, domain="local", imports='"": 18, "local": 1, "my": 1'):
    return f' <domain: "{domain}", opset_import: [{imports}]> {text}'
