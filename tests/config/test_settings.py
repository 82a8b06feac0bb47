import pytest

from pytest_clperf.config import settings
from pytest_clperf.config.settings import Layer, Limit
from pytest_clperf.model.errors import SettingError


def layer(**keywords):
    return settings.parse_layer(keywords, settings.MEASURE_KEYWORDS, "here")


def test_the_nearest_layer_wins_and_none_unsets():
    flags = Layer(layer(max_device_time="3s", max_host_time="4s").values, origin="flags")
    merged = settings.merge([layer(max_host_time=None), layer(max_device_time="2s"), flags])
    assert merged.limits == (Limit("max_device_time", "device_time", 2),)
    assert set(merged.overridden_flags) == {"max_device_time", "max_host_time"}


def test_stat_reaches_only_the_limits_beside_it():
    merged = settings.merge([layer(stat="p95", max_device_time="1s"), layer(max_host_time="2s")])
    assert {b.keyword: b.stat for b in merged.limits} == {
        "max_device_time": "p95",
        "max_host_time": "median",
    }
    assert merged.idle_stat is None
    assert settings.merge([layer(stat="p95"), layer(max_host_time="2s")]).idle_stat == "p95"


def test_the_regression_limit_defaults_to_ten_percent_until_unset():
    assert settings.merge([]).max_regression == {"headline": 0.1}
    assert settings.merge([layer(max_regression=None)]).max_regression == {}
    assert settings.merge([layer(max_regression={"span": "5%"})]).max_regression == {"span": 0.05}


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"max_devcie_time": "1ms"}, "Did you mean 'max_device_time'"),
        ({"rounds": 0}, "rounds: 0 is not a whole number of 1 or more"),
        ({"warmup": 1.5}, "whole number"),
        ({"cache": "hot"}, "'warm', 'cold'"),
        ({"setup": 3}, "not callable"),
        ({"bytes": "4MB"}, "plain number"),
        ({"counters": {"span": print}}, "names a time metric"),
        ({"max_counters": 5}, "not a dict"),
        ({"device": "gpu"}, "Put it in @pytest.mark.clperf"),
    ],
)
def test_bad_keywords_are_named(keywords, message):
    with pytest.raises(SettingError, match=message):
        layer(**keywords)


def test_a_limit_on_an_unknown_metric_or_counter_is_refused():
    for limit in ({"max_regression": {"cylces": "5%"}}, {"max_counters": {"cylces": 5}}):
        with pytest.raises(SettingError, match="Did you mean 'cycles'"):
            settings.check_names(settings.merge([layer(counters={"cycles": print}, **limit)]))


def test_layers_of_one_rank_add_up_and_nearer_ones_override():
    near = {"max_host_time": 1, "max_counters": {"a": 1}, "max_regression": {"span": 0.1}}
    beside = {"max_host_time": 2, "max_counters": {"b": 2}, "max_regression": {"headline": 0.2}}
    farther = {"max_host_time": 4, "stat": "max"}
    ranked = [(near, 1), (beside, 1), ({"max_host_time": 3, "stat": "p95"}, 1), (farther, 0)]
    merged = settings.merge([settings.Layer(values, rank=rank) for values, rank in ranked])
    assert [
        (each.metric if each.keyword == "max_counters" else each.stat, each.bound)
        for each in merged.limits
    ] == [
        ("median", 1),
        ("p95", 3),
        ("a", 1),
        ("b", 2),
    ]
    assert merged.max_regression == {"span": 0.1, "headline": 0.2}
