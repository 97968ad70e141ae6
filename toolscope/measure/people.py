"""Words that look like people. They recur from task to task as a field's name does, so recurring proves nothing."""

from __future__ import annotations

import contextlib
import functools
import getpass
import re
import unicodedata

from toolscope.measure.known import word_set
from toolscope.measure.names import words_in

# Names that are also everyday words, such as mark, bill and baker, are left out.
_GIVEN = word_set("""
    aaron abdul abigail adam aditya adrian ahmad ahmed aisha akira alan albert alejandro alex alexander alexandra
    ali alice alicia amanda amelia amir amit amy ana ananya anders andre andrea andreas andrew andy angela anil
    anita ann anna anne anthony antonio arjun arthur ashley ava barbara ben benjamin beth betty bob brandon brenda
    brian bruce bruno camila carl carla carlos carmen carol caroline catherine charles charlie charlotte chloe
    chris christian christina christine christopher claire clara claudia craig cynthia dan dana daniel daniela
    dave david deborah deepak dennis diana diane diego dmitri donald donna doug dylan edward elena eli elizabeth
    ella ellen emily emma eric erik erin ethan eva evan eve fatima felix fernando fiona francesco francisco frank
    fred gabriel gary george giovanni giulia greg hannah hans harry haruto hassan heidi helen henry hiroshi ian
    ibrahim igor ingrid irene irina isaac isabel isabella ivan jack jacob jake james jamie jan jane janet jason
    javier jean jeff jennifer jenny jeremy jerry jesse jessica jill jim joan joao joe johan john jon jonas jonathan
    jordan jorge jose joseph josh joshua juan judy julia julie justin karen karl kate katherine katie keith kelly
    ken kenji kevin kim kofi kwame kyle larry lars laura lauren lena leo leon liam linda lisa liz luca lucas lucia
    lucy luis lukas luke mallory manuel marco marcus margaret maria marie mario marta martha martin mary mateo matt
    matthew maya megan mehmet mei melissa mia michael michelle miguel mike mohamed mohammed monica muhammad nadia
    nancy natalia natalie nathan neha nicholas nicolas nicole nina noah nora olga oliver olivia omar oscar pablo
    pamela patricia patrick paul paula pedro peggy pete peter philip pierre pooja priya rachel rafael rahul raj
    rajesh ravi raymond rebecca ricardo richard robert roberto roger rohan ronald rosa ruth ryan sakura sally sam
    samantha samuel sandra sanjay sara sarah scott sean sebastian sergei sharon simon sofia sophia sophie stefan
    stephanie stephen steve steven susan sven tanya tara ted teresa thomas tim timothy tina tom tomas tony trent
    tyler valentina vanessa victor victoria vikram vincent vladimir walter wei wendy william yuki yusuf zara zoe
""")
_FAMILY = word_set("""
    adams allen alvarez anderson bailey becker bennett campbell carter castillo chang chavez chen choi clark cohen
    collins costa cruz davies davis diaz doe dubois edwards evans fernandez ferrari fischer flores garcia gomez
    gonzalez gupta gutierrez hansen harris hernandez hoffmann howard huang hughes ivanov jackson jensen johansson
    johnson jones kaya khan kowalski kumar lee lewis liu lopez martinez mendoza meyer miller mitchell moore morales
    morgan morris mueller muller murphy nakamura nelson nguyen novak obrien okafor oliveira ortiz parker patel
    pereira perez peterson petrov pham phillips ramirez ramos reddy reyes richardson rivera roberts robinson
    rodriguez rogers rossi ruiz sanchez santos sato schmidt schneider shah sharma silva singh smith stewart
    sullivan suzuki takahashi tanaka taylor thompson torres tran turner wagner wang watanabe watson weber williams
    wilson wong wright yamamoto yang yilmaz zhang zhao zhou
""")
_CHINESE_OR_KOREAN = re.compile(r"[王李张張刘劉陈陳杨楊黄黃赵趙吴吳徐孙孫朱胡郭何林罗羅김박최]\w{1,2}")
# With fewer letters, a name and an initial make too many other words, as `slee` and `anno` do.
_LEAST_BESIDE_INITIAL = 5


@functools.lru_cache(maxsize=4096)
def is_person(name: str) -> bool:
    """Whether it holds a common personal name, a login made of one such as `jsmith`, or this user's login."""
    if _CHINESE_OR_KOREAN.fullmatch(name) or name.lower() == _login():
        return True
    unaccented = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return any(map(_is_personal, words_in(unaccented)))


def _is_personal(word: str) -> bool:
    if word in _GIVEN or word in _FAMILY:
        return True
    if len(word) > _LEAST_BESIDE_INITIAL and (word[1:] in _FAMILY or word[:-1] in _GIVEN):
        return True
    halves = ((word[:split], word[split:]) for split in range(3, len(word) - 2))
    return any(
        first in _GIVEN and (last in _FAMILY or last in _GIVEN or len(first) >= _LEAST_BESIDE_INITIAL)
        for first, last in halves
    )


@functools.cache
def _login() -> str:
    with contextlib.suppress(OSError, KeyError, ImportError):  # a container's user may have no name
        return getpass.getuser().lower()
    return ""
