"""Writing small datasets. The readers open no photo, so an empty file will do for one."""

import csv
import io
import json


def folder_of(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def table(rows, header=("image", "caption"), **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([header, *rows])
    return text.getvalue()


def captions_of(photos):
    return {photo.path.name: photo.captions for photo in photos}


def coco(ids):
    return json.dumps(
        {
            "images": [{"id": i, "file_name": f"{i}.jpg"} for i in ids],
            "annotations": [{"image_id": i, "caption": f"Photo {i}"} for i in ids],
        }
    )
