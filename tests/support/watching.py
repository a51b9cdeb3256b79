"""Sees what is read from the store."""

from registry.store import codec


def decoded_sizes(monkeypatch):
    sizes, decode = [], codec.decode

    def watched(*arguments):
        sizes.append(len(plain := decode(*arguments)))
        return plain

    monkeypatch.setattr(codec, "decode", watched)
    return sizes
