"""JSON round trips: many small, short-lived objects."""

import json

rows = [
    {
        "id": number,
        "name": f"row {number}",
        "tags": ["a", str(number)],
        "score": number / 7,
    }
    for number in range(20_000)
]
for _ in range(25):
    rows = json.loads(json.dumps(rows))
print(len(json.dumps(rows)))
