"""`tessera devices`."""

import json
import re

from support import runtimes


def entry(listing, device):
    return re.search(rf"^  {device} .*?(?=^ {{0,2}}\S)", listing, re.MULTILINE | re.DOTALL)[0]


def test_lists_every_device_with_its_use(tessera):
    devices = json.loads(tessera("devices", "--json").stdout)["devices"]
    assert [(d["id"], d["used"]) for d in devices] == [
        ("host", True),
        ("0:0", False),
        ("0:1", False),
    ]
    result = tessera("devices")
    assert (result.returncode, result.stderr) == (0, "")
    assert "Portable Computing Language" in result.stdout
    assert re.search(r"used +yes", entry(result.stdout, "host"))
    pocl = " ".join(entry(result.stdout, "0:1").split())
    for words in [f"no: {devices[2]['reason']}", "f64", "fine-grained", "shared with the host"]:
        assert words in pocl
    assert max(map(len, result.stdout.splitlines())) <= 100


def test_shows_what_a_device_lacks(tessera, vendors):
    listing = tessera("devices", "--devices", "opencl", env=vendors("rusticl")).stdout
    rusticl = entry(listing, "0:0")
    assert re.search(r"SVM +none", rusticl)
    assert re.search(r"used +yes", rusticl)
    assert "f64" not in rusticl


def test_a_broken_platform_has_its_reason(tessera, vendors, build_dir):
    env = {**vendors("pocl", "oclgrind"), **runtimes.layer(build_dir, broken_platform=0)}
    reason = json.loads(tessera("devices", "--json", env=env).stdout)["platforms"][0]["error"]
    result = tessera("devices", env=env)
    assert result.returncode == 0
    assert f"skipped: {reason}" in " ".join(result.stdout.split())
    assert "types" in entry(result.stdout, "1:0")


def test_without_opencl_it_says_what_to_install(tessera, vendors):
    result = tessera("devices", env=vendors())
    assert (result.returncode, result.stderr) == (0, "")
    for word in ["host", "pocl-opencl-icd", "OCL_ICD_VENDORS"]:
        assert word in result.stdout
