import os

STATUS = int(os.environ.get("STATUS", "0"))
