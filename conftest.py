from pytest_kernrepro.plugin import add_device_option

# Lets a checkout run with nothing installed.
pytest_plugins = ["pytest_kernrepro.plugin"]


def pytest_addoption(parser):
    add_device_option(parser)
