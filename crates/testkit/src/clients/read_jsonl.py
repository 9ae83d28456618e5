"""Prints the keys and rows of a compact JSON Lines file as JSON, each value as text."""

import json
import sys
from typing import NoReturn


def refuse(word: str) -> NoReturn:
    raise ValueError(f"{word} is not JSON")


DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=refuse)


def members(line: str, documents: list[str]) -> dict[str, str | None]:
    found: dict[str, str | None] = {}
    end = 0
    for _ in DECODER.decode(line):
        key, colon = DECODER.raw_decode(line, end + 1)
        value, end = DECODER.raw_decode(line, colon + 1)
        is_plain = key not in documents and (value is None or isinstance(value, str))
        found[key] = value if is_plain else line[colon + 1 : end]
    return found


def main() -> None:
    with open(sys.argv[1], encoding="utf-8", newline="\n") as file:
        rows = [members(line, sys.argv[2:]) for line in file]
    keys = list(dict.fromkeys(key for row in rows for key in row))
    print(json.dumps([keys, *([row.get(key) for key in keys] for row in rows)]))


main()
