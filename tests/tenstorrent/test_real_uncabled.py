"""The device check with the real ttnn, on mocks of cards that have no cable between them. No card is involved."""

import pytest

from support.real import ON_THE_REAL_SET
from support.sandbox import PROJECT
from tt_wheels.errors import Failed
from tt_wheels.tenstorrent import device
from tt_wheels.tenstorrent.cards import Host
from tt_wheels.tenstorrent.mock import mock_env

pytestmark = ON_THE_REAL_SET


@pytest.mark.parametrize("count", [2, 3, 4])
def test_every_uncabled_chip_is_opened_in_turn_and_fails_on_zeros(venv, count):
    def env_for(name):
        env = mock_env(venv, "p150")
        env["TT_METAL_MOCK_CLUSTER_DESC_PATH"] = str(PROJECT / f"tests/clusters/uncabled_{count}.yaml")
        if name:
            env["TT_VISIBLE_DEVICES"] = name
        return env

    names = [str(number) for number in range(count)]
    with pytest.raises(Failed) as caught:
        device.try_devices(venv, Host(), names, env_for)
    expected = []
    for name in names:
        for operation in ("copy", "add", "matmul"):
            expected.append(f"device {name}: chip 0: {operation} returned only zeros, as a mock does")
    assert str(caught.value).splitlines()[1:] == expected
