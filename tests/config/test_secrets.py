import shlex

import pytest

from pytest_clperf.config.secrets import masked, masked_words, secrets_in


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("app --password=hunter2 --size=3", "app --password=xxxxx --size=3"),
        ("app '--db-password=hunter2 too'", "app --db-password=xxxxx"),
        ("app --api-key hunter2 -n 3", "app --api-key xxxxx -n 3"),
        ("env GITHUB_TOKEN=hunter2 app", "env GITHUB_TOKEN=xxxxx app"),
        ("app https://me:hunter2@host/x", "app https://xxxxx@host/x"),
        ("app 'https://host/?token=hunter2&n=1'", "app 'https://host/?token=xxxxx&n=1'"),
        ("sh -c 'app --secret hunter2 x'", "sh -c 'app --secret xxxxx x'"),
        ("app -H 'Authorization: Bearer hunter2'", "app -H 'Authorization: xxxxx'"),
    ],
)
def test_a_secret_is_masked_in_the_command_and_in_what_it_prints(line, shown):
    words = shlex.split(line)
    assert shlex.join(masked_words(words)) == shown
    assert "hunter2" not in masked("cannot log in with hunter2", secrets_in(words))


def test_ordinary_options_stay():
    words = shlex.split("app --max-tokens=9 --passes=3 --key-bits 8 --no-auth --author=a a@b.c")
    assert masked_words(words) == words
