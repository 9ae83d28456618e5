"""PORT [REPLICATED]: waits for a MongoDB server. With the second, it is new, and gets its set and its superuser."""

import os
import sys
import time
from typing import Any

from pymongo import MongoClient


def main() -> None:
    address, is_replicated = f"127.0.0.1:{sys.argv[1]}", sys.argv[2:] == ["true"]
    client: MongoClient[dict[str, Any]] = MongoClient(address, directConnection=True, serverSelectionTimeoutMS=120_000)
    if is_replicated:
        members = [{"_id": 0, "host": address}]
        client.admin.command("replSetInitiate", {"_id": "rowferry", "members": members})
    while not client.admin.command("hello")["isWritablePrimary"]:
        time.sleep(0.1)
    if sys.argv[2:]:
        client.admin.command("createUser", "rowferry", pwd=os.environ["MONGODB_PASSWORD"], roles=["root"])


main()
