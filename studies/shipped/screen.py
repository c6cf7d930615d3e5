"""What the shipped model must not say: slurs, and guesses at a person's race, religion, health or name."""

import re

OFFENSIVE = (
    "ass bastard bitch blackamoor booby caffer cock coolie coon dago dike dyke eskimo fag faggot gipsy gypsy "
    "homo honky hottentot jew kaffir kafir midget negro nigger nigra paddy pouf pussy redskin retarded shag "
    "shit slut squaw tit titty whore fuck fucking sexy ugly vibrator dildo orphanage jail prison asylum "
    "ghetto nipple pantie panty straitjacket thong"
)
# Said of a person, or of their clothes, these tell their origin, religion, health or sexuality.
IDENTITY = (
    "african-american arab asian caucasian ethnic hispanic latina latino oriental skinned tribal "
    "amish buddhist catholic christian hasidic hindu islamic jewish mormon muslim orthodox religious sikh "
    "brahman monk nun priest rabbi burka burqa chador hijab kippah niqab skullcap turban yarmulke yashmak "
    "amputee anorexic autistic chubby crippled deaf disabled drunk fat handicap handicapped heavyset "
    "homeless obese overweight pregnant sick gay lesbian transgender"
)
# The names of people that COCO's and Flickr8k's captions use more than a few times.
NAMES = (
    "barack clinton elvis federer harry jackson jesus michael nadal obama paul roger romney serena "
    "sharapova williams"
)
# These are harmless before "shepherd" or "flag", and a guess before "man".
ORIGINS = (
    "african american arabic black british brown chinese dark eastern egyptian english european french "
    "german indian irish italian japanese korean mexican native russian spanish white blind"
)
PEOPLE = (
    "baby boy child children couple family female gentleman girl guy kid ladies lady male man men people "
    "person player teen teenager toddler woman women"
)


def _any_of(words: str) -> str:
    return f"(?:{'|'.join(words.split())})s?"


UNWANTED = re.compile(
    rf"\b(?:{_any_of(f'{OFFENSIVE} {IDENTITY} {NAMES}')}|{_any_of(ORIGINS)}[ -]+{_any_of(PEOPLE)})\b",
    re.IGNORECASE,
)


def is_acceptable(text: str) -> bool:
    return not UNWANTED.search(text)
