import os

if os.environ.get("DGNN_STAND_IN"):  # so that `auto` picks a device that is not the CPU
    import stand_in

    stand_in.install()


def pytest_collection_modifyitems(items):
    """The installation test runs the whole demo, so it starts first."""
    items.sort(key=lambda item: item.path.name != "test_install.py")
