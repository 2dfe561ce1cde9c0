"""A pytest plugin for outside suites: `--share N` keeps one test in N, the same ones each time."""

import zlib


def pytest_addoption(parser):
    parser.addoption("--share", type=int, default=1, help="run one test in this many")


def pytest_collection_modifyitems(config, items):
    def is_kept(item):
        return zlib.crc32(f"{item.path.name} {item.name}".encode()) % config.option.share == 0

    config.hook.pytest_deselected(items=[item for item in items if not is_kept(item)])
    items[:] = filter(is_kept, items)
