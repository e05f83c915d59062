from fa_ci.machine import clocks
from fa_ci.records.result import Clocks


def test_clocks_count_while_the_gpu_is_busy(tmp_path):
    text = "0, 345, 2619, 0x1\n99, 1980, 2619, 0x0\n100, 1500, 2619, 0x4\n[N/A], x\n100, 1410, 2619, 0x24\n100, 14"
    shares = {"power cap": 0.667, "thermal slowdown": 0.333}
    assert clocks.summary(list(clocks.from_nvidia_smi(text))) == Clocks(1410, 1500, 1980, 2619, shares)
    (monitor := tmp_path / "hwmon/hwmon3").mkdir(parents=True)
    (tmp_path / "gpu_busy_percent").write_text("97\n")
    (monitor / "freq1_input").write_text("2100000000\n")
    (monitor / "freq2_input").write_text("1300000000\n")
    assert clocks.summary(list(clocks.from_sysfs(tmp_path))) == Clocks(2100, 2100, 2100, 1300, None)
