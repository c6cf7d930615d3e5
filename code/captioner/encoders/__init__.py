"""The pretrained image encoders. Each has an entry here and a module with its `Network`."""

from dataclasses import replace

from captioner.encoders.encoder import Encoder, Spec, TextSpec
from captioner.encoders.weights import HubFile
from captioner.errors import CaptionerError

SIGLIP_PIECES = HubFile(
    "google/siglip-base-patch16-224",
    "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "1e5036bed065526c3c212dfbe288752391797c4bb1a284aa18c9a0b23fcaf8ec",
    "spiece.model",
)
SIGLIP2_PIECES = HubFile(
    "google/siglip2-base-patch16-224",
    "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    "61a7b147390c64585d6c3543dd6fc636906c9af3865a5548f27f31aee1d4c8e2",
    "tokenizer.model",
)
_SPECS = (
    Spec(
        "siglip",
        size=224,
        pooled=768,
        grid=(49, 768),
        file=HubFile(
            SIGLIP_PIECES.repository,
            SIGLIP_PIECES.revision,
            "2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8",
            companions=(SIGLIP_PIECES,),
        ),
        text=TextSpec(SIGLIP_PIECES, padding=1),
    ),
    Spec(
        "siglip2",
        size=224,
        pooled=768,
        grid=(49, 768),
        file=HubFile(
            SIGLIP2_PIECES.repository,
            SIGLIP2_PIECES.revision,
            "612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b",
            companions=(SIGLIP2_PIECES,),
        ),
        text=TextSpec(SIGLIP2_PIECES, padding=0),
    ),
    Spec(
        "resnet50",
        size=224,
        pooled=2048,
        grid=(49, 2048),
        file=HubFile(
            "timm/resnet50.a1_in1k",
            "767268603ca0cb0bfe326fa87277f19c419566ef",
            "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
        ),
    ),
    Spec(
        "inception_v3",
        size=299,
        pooled=2048,
        grid=(64, 2048),
        file=HubFile(
            "timm/inception_v3.tv_in1k",
            "393d84cc85c467d8fbc0dc81a65c04e87a32572c",
            "9c452c63a67fd03a38a78c401ba12d4be0e926df63c93403de3a29f6df20fefb",
        ),
    ),
    Spec(
        "vgg16",
        size=224,
        pooled=4096,
        grid=(49, 512),
        file=HubFile(
            "timm/vgg16.tv_in1k",
            "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
            "57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8",
        ),
    ),
)
ENCODERS = {spec.name: spec for spec in _SPECS}
TRUNK = replace(ENCODERS["resnet50"], name="resnet50_trunk", pooled=1024, grid=(196, 1024))  # for fine-tuning
WITH_TEXT_TOWER = {spec.identity: spec for spec in _SPECS if spec.text}


def find_spec(name: str) -> Spec:
    if name == TRUNK.name:
        return TRUNK
    if name not in ENCODERS:
        raise CaptionerError(f"There is no encoder {name!r}. Choose from {', '.join(ENCODERS)}.")
    return ENCODERS[name]


def load_encoder(name: str) -> Encoder:
    return Encoder(find_spec(name))


def encoder_for(identity: str) -> Encoder:
    """The encoder that gives the features a store or a run was made with."""
    for spec in (*ENCODERS.values(), TRUNK):
        if spec.identity == identity:
            return Encoder(spec)
    raise CaptionerError(
        f"This version cannot compute the features of {identity!r} from images. "
        f"Train on a store from `captioner prepare`, whose encoders are {', '.join(ENCODERS)}."
    )
