from urllib.parse import urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from registry import BadInput
from registry.records.webhook_hosts import listed_address, parse_listed_host, parse_url

LISTED = ["Deploy.test", "ci.test:443", "dotted.test.", "[::1]:9000"]


@pytest.mark.parametrize(
    ("url", "called"),
    [
        ("HTTP://DEPLOY.TEST", "deploy.test:80/"),
        ("https://deploy.test.:8443/A?b=@c", "deploy.test:8443/A?b=@c"),
        ("https://ci.test?a", "ci.test:443/?a"),
        ("https://dotted.test//x", "dotted.test.:443//x"),
        ("http://[0:0::1]:9000/", "[::1]:9000/"),
        ("http://ci.test/", None),
        ("https://ci.test:444/", None),
        ("https://deploy.test.other.test/", None),
        ("https://sub.deploy.test/", None),
        ("https://other.test/deploy.test", None),
        ("https://other.test?@deploy.test", None),
        ("http://[::1]:9001/", None),
    ],
)
def test_only_a_listed_host_and_port_is_called(url, called):
    address = listed_address(url, LISTED)
    assert (address and f"{address.host}{address.path}") == called
    assert listed_address(url, []) is None


@pytest.mark.parametrize(
    "url",
    [
        "https://deploy.test@other.test/hush",
        "https://user:hush@deploy.test/",
        "https://deploy.test\\.other.test/hush",
        "https://other.test#@deploy.test/hush",
        "https://deploy.test../hush",
        "https://deploy.test:0/hush",
        "https://deploy.test:65536/hush",
        "https://deploy%2etest/hush",
        "https://deploy.test/hush\r\nHost: x",
        "https://déploy.test/hush",
        "https://[1::2::3]/hush",
        "https:///hush",
        "ftp://deploy.test/hush",
        "deploy.test/hush",
        "https://deploy.test/" + "hush" * 500,
    ],
    ids=lambda url: url[:40],
)
def test_a_bad_url_is_refused_without_being_repeated(url):
    with pytest.raises(BadInput) as caught:
        parse_url(url)
    assert "hush" not in caught.value.message


@pytest.mark.parametrize("host", ["", "*", "*.test", "https://a.test", "a.test/x", "a.test:", "::1", "a@b"])
def test_a_bad_listed_host_is_refused(host):
    with pytest.raises(BadInput, match="HOST:PORT"):
        parse_listed_host(host)


@settings(max_examples=500)
@given(st.lists(st.sampled_from(["a.test", "B", "[::1]", ":80", *"./@:?#\\"]), max_size=5))
def test_the_standard_library_reads_the_same_host_in_any_accepted_url(parts):
    url = "https://" + "".join(parts)
    try:
        address = parse_url(url)
    except BadInput:
        return
    assert address.host == (urlsplit(url).hostname, urlsplit(url).port or 443)
