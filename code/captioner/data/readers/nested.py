"""Making a JSON object with objects inside it into one row of a table."""

from typing import Any

MAX_NESTING = 8
CHAT_KEYS = ("conversations", "conversation", "messages")
ANSWERERS = ("gpt", "assistant", "model")


def as_row(item: dict[str, Any]) -> dict[str, Any]:
    is_flat = {list, dict}.isdisjoint(map(type, item.values()))
    return item if is_flat else _flattened(_with_answers(item))


def are_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _with_answers(item: dict[str, Any]) -> dict[str, Any]:
    """Of a chat, only the model's answers and the photo are kept."""
    key = next((key for key in CHAT_KEYS if are_objects(item.get(key))), None)
    if key is None:
        return item
    answers, photos = [], []
    for turn in item[key]:
        content = turn.get("value", turn.get("content"))
        pieces = content if are_objects(content) else [{"text": content}]
        photos += [piece[name] for piece in pieces for name in ("image", "image_url") if piece.get(name)]
        if str(turn.get("from", turn.get("role"))).lower() in ANSWERERS:
            answers.append(" ".join(piece["text"] for piece in pieces if isinstance(piece.get("text"), str)))
    photos = [photo.get("url") if isinstance(photo, dict) else photo for photo in photos]
    rest = {name: value for name, value in item.items() if name != key}
    return ({"image": photos} if photos else {}) | rest | {"answers": answers}


def _flattened(item: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """`{"a": {"b": 1}}` gives `{"a.b": 1}`, and `{"a": [{"b": 1}, {"b": 2}]}` gives `{"a.b": [1, 2]}`."""
    flat: dict[str, Any] = {}
    for key, value in item.items():
        if prefix.count(".") >= MAX_NESTING:
            break
        if isinstance(value, dict):
            flat |= _flattened(value, f"{prefix}{key}.")
        elif value and are_objects(value):
            gathered: dict[str, list[Any]] = {}
            for member in value:
                for name, own in _flattened(member, f"{prefix}{key}.").items():
                    gathered.setdefault(name, []).append(own)
            flat |= gathered
        else:
            flat[f"{prefix}{key}"] = value
    return flat
