from datetime import timedelta

from tests.support.models import conv


def test_age_that_reaches_past_the_calendar_keeps_everything(registry):
    for seed in range(3):
        registry.push(conv(seed), name="net")
    registry.delete("net:1")
    ages = timedelta(days=999_999)
    assert registry.prune(older_than=ages).versions == registry.gc(older_than=ages).versions == []
