"""Parsing the quantities in a sentence into comparable values: `120 s` equals `two minutes`.

Number words, units and month names are English. Numerals are recognized in any language.
"""

import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Literal, NamedTuple

type Dimension = Literal[
    "number", "ordinal", "version", "percent", "money", "duration", "data", "length", "mass", "volume",
    "time", "weekday", "date", "comparison",
]  # fmt: skip


class Quantity(NamedTuple):
    dimension: Dimension
    # The value in the dimension's base unit, in one canonical spelling.
    value: str
    start: int
    end: int


def _index_words(words: str, start: int, step: int = 1) -> dict[str, int]:
    return {word: start + step * index for index, word in enumerate(words.split())}


_ONES = _index_words(
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen",
    0,
)
_TENS = _index_words("twenty thirty forty fifty sixty seventy eighty ninety", 20, 10)
_ORDINALS = _index_words("first second third fourth fifth sixth seventh eighth ninth tenth", 1)
_NUMBER_WORDS = _ONES | _TENS | {"a": 1, "an": 1, "once": 1, "twice": 2}
_SCALES = {
    "dozen": 12,
    "hundred": 100,
    "k": 1000,
    "thousand": 1000,
    "million": 10**6,
    "billion": 10**9,
    "bn": 10**9,
}
_DAY = 86_400
_CURRENCY_BY_UNIT = {"dollar": "$", "usd": "$", "euro": "€", "eur": "€", "gbp": "£"}
_UNIT_FACTORS: dict[Dimension, dict[str, float]] = {
    "percent": {"% percent": 1},
    "money": {" ".join(_CURRENCY_BY_UNIT): 1},
    "duration": {
        "ms millisecond": 0.001,
        "s sec second": 1,
        "min minute": 60,
        "h hr hour": 3600,
        "d day": _DAY,
        "week": 7 * _DAY,
        "fortnight": 14 * _DAY,
        "month": 30 * _DAY,
        "quarter": 90 * _DAY,
        "year": 360 * _DAY,
    },
    "data": {
        "byte": 1,
        "kb kib kilobyte": 1e3,
        "mb mib megabyte": 1e6,
        "gb gib gigabyte": 1e9,
        "tb tib terabyte": 1e12,
    },
    "length": {"mm millimetre millimeter": 1, "cm centimetre centimeter": 10, "m metre meter": 1e3}
    | {"km kilometre kilometer": 1e6},
    "mass": {"mg milligram": 1, "g gram": 1e3, "kg kilo kilogram": 1e6, "tonne": 1e9},
    "volume": {"µl ul microlitre microliter": 1, "ml millilitre milliliter": 1e3, "l litre liter": 1e6},
}
_UNITS = {
    name: (dimension, factor)
    for dimension, factors in _UNIT_FACTORS.items()
    for names, factor in factors.items()
    for name in names.split()
}
# Each word stands for a period, as in "every 24 hours".
_FREQUENCIES = {
    "hourly": "hour", "daily": "day", "nightly": "day", "weekly": "week", "fortnightly": "fortnight",
    "biweekly": "fortnight", "monthly": "month", "quarterly": "quarter", "yearly": "year", "annually": "year",
}  # fmt: skip
_OPERATORS = {"≤": "<=", "≥": ">=", "at most": "<=", "at least": ">="}
_MONTHS = _index_words("jan feb mar apr may jun jul aug sep oct nov dec", 1)

# `mar` and `may` are also common words, so they count only if they are capitalized.
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|march|(?-i:Mar|May)|apr(?:il)?|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b"
)
_DAY_OF_MONTH = r"[0-3]?\d(?:st|nd|rd|th)?\b(?![:.]\d)"
_NUMERAL = r"\d{1,3}(?:[, \u202f\u00a0]\d{3})+(?:\.\d+)?(?!\d)|\d+(?:[.,]\d+)?"
_CARDINAL = rf"(?:{'|'.join(_TENS)})(?:[- ](?:{'|'.join(_ONES)})\b)?|{'|'.join(_ONES)}"
_UNIT = rf"(?:{'|'.join(sorted(_UNITS, key=len, reverse=True))})s?(?![a-z])"
_SCALE = rf"(?:{'|'.join(_SCALES)})\b"
_QUANTITY = re.compile(
    rf"""
    (?P<comparison>(?:[<>≤≥]=?|\bat\ (?:least|most))(?=\ ?[$€£¥]?\d))
    |(?:(?<![a-z0-9_./\#])(?<![a-z]-)|(?<=\d[hm]))(?:
     (?P<iso_date>\d{{4}}-\d\d(?:-\d\d)?)(?!\d)
    |(?P<date>(?:{_DAY_OF_MONTH}\ (?:of\ )?)?{_MONTH}(?:\ {_DAY_OF_MONTH})?(?:,?\ \d{{4}}\b)?)
    |(?P<time>\d\d?(?:[:.]\d\d)?\ ?[ap]\.?m\b|\d\d?:\d\d(?!\d)|noon\b|midday\b|midnight\b)
    |(?P<weekday>(?:mon|tues|wednes|thurs|fri|satur|sun)day)s?\b
    |(?P<frequency>{"|".join(_FREQUENCIES)})\b
    |(?P<version>v\d+(?:\.\d+)*|\d+(?:\.\d+){{2,}})\b
    |(?P<ordinal>\d+(?=st|nd|rd|th))..\b
    |(?P<currency>[$€£¥])?
     # Without a unit, "one" and "a" are rarely numbers.
     (?:(?P<numeral>(?:(?<![\w)])-)?(?:{_NUMERAL}))
      |(?P<words>(?!one\b(?![- ](?:{_UNIT}|{_SCALE})))(?:{_CARDINAL}|once|twice)\b
                |(?:half\ )?an?(?=\ (?:{_SCALE}|(?=[a-z]{{3}}){_UNIT}))|half(?=[- ]{_UNIT})))
     (?P<scale>(?:\ ?{_SCALE}){{0,2}})
     # The start of a range, such as "5-8 minutes", takes the unit of its end.
     (?:(?:(?=(?:\ ?[-–]\ ?|\ to\ |\ and\ )(?:{_NUMERAL}|{_CARDINAL})[- ]?(?P<range_unit>{_UNIT})))
      |[- ]?(?P<unit>{_UNIT}))?
     (?P<half>\ and\ a\ half)?(?![a-z_])(?(unit)|(?!\d))
    |(?P<ordinal_word>{"|".join(_ORDINALS)})\b
    )
    """,
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)


def find_quantities(text: str) -> Iterator[Quantity]:
    """Yield the numbers, measurements, times and dates in `text`, in order."""
    previous = None
    for match in _QUANTITY.finditer(text):
        quantity = Quantity(*_parse_quantity(match), *match.span())
        if previous and _is_remainder(text, previous, quantity):
            total = Fraction(previous.value) + Fraction(quantity.value)
            quantity = quantity._replace(value=str(total), start=previous.start)
        elif previous:
            yield previous
        previous = quantity
    if previous:
        yield previous


def _is_remainder(text: str, first: Quantity, second: Quantity) -> bool:
    """Whether `second` is the smaller part of one quantity: "1 hour 30 minutes", "two hundred and fifty"."""
    is_divisible = first.dimension == "duration" or text.endswith(("hundred", "thousand"), 0, first.end)
    return (
        is_divisible
        and first.dimension == second.dimension != "money"
        and text[first.end : second.start] in ("", " ", " and ")
        and not text.endswith("ly", 0, first.end)
        and Fraction(second.value) < Fraction(first.value)
    )


def is_same_date(left: str, right: str) -> bool:
    """Whether two `year-month-day` values are equal in the parts that both have."""
    parts = zip(*(value.rpartition(":")[2].split("-") for value in (left, right)), strict=False)
    return all(a == b or not (a and b) for a, b in parts)


def _parse_quantity(match: re.Match[str]) -> tuple[Dimension, str]:
    if match.lastgroup in _PARSERS:
        dimension, parse_value = _PARSERS[match.lastgroup]
        return dimension, parse_value(match[match.lastgroup].lower())
    return _parse_measurement(match)


def _parse_measurement(match: re.Match[str]) -> tuple[Dimension, str]:
    amount, spelled_unit = _parse_amount(match), match["unit"] or match["range_unit"] or ""
    unit = spelled_unit.lower() if spelled_unit.lower() in _UNITS else spelled_unit.lower().removesuffix("s")
    currency = match["currency"] or _CURRENCY_BY_UNIT.get(unit)
    # `$5m` and `5M` are millions, `5m` is minutes, and `5 m` is metres.
    if unit == "m" and (currency or spelled_unit == "M"):
        amount, unit = amount * 10**6, ""
    elif re.search(r"\dm$", match[0]):
        unit = "min"
    if currency:
        return "money", f"{currency}{amount}"
    if unit not in _UNITS:
        # A plain decimal keeps its digits, because versions 3.1 and 3.10 differ.
        return "number", match[0].removesuffix(".0") if re.fullmatch(r"\d+\.\d+", match[0]) else str(amount)
    dimension, factor = _UNITS[unit]
    # 1024 MB is 1 GB, 365 days is a year, and `Mb` is a megabit.
    if dimension == "data" and amount % 1024 == 0:
        amount *= Fraction(1000, 1024)
    elif factor == _DAY and amount % 365 == 0:
        amount *= Fraction(360, 365)
    if re.fullmatch("[MGT]b", spelled_unit):
        amount /= 8
    return dimension, str(amount * Fraction(str(factor)))


def _parse_amount(match: re.Match[str]) -> Fraction:
    if numeral := match["numeral"]:
        # A separator before three digits groups thousands. Any other comma is a decimal comma.
        amount = Fraction(re.sub(r"[,\s](?=\d{3}(?!\d))", "", numeral).replace(",", "."))
    elif (words := match["words"].lower()).startswith("half"):
        amount = Fraction(1, 2)
    else:
        amount = Fraction(sum(_NUMBER_WORDS[word] for word in re.split("[- ]", words)))
    for scale in re.findall("[a-z]+", match["scale"].lower()):
        amount *= _SCALES[scale]
    return amount + Fraction(bool(match["half"]), 2)


def _parse_time(text: str) -> str:
    if not (numbers := list(map(int, re.findall(r"\d+", text)))):
        return "00:00" if text == "midnight" else "12:00"
    hour, minute = (*numbers, 0)[:2]
    if text.endswith("m"):
        hour = hour % 12 + 12 * ("p" in text)
    return f"{hour:02}:{minute:02}"


def _parse_date(text: str) -> str:
    """Return the date as `year-month-day`, without the parts that `text` omits."""
    month = next(number for name, number in _MONTHS.items() if name in text)
    numbers = re.findall(r"\d+", text)
    year = [number for number in numbers if len(number) == 4]
    day = [number.zfill(2) for number in numbers if len(number) < 4]
    return "-".join([*(year or [""]), f"{month:02}", *day[:1]])


# For each group of `_QUANTITY` that is not a measurement: its dimension, and the function that normalizes it.
_PARSERS: dict[str, tuple[Dimension, Callable[[str], str]]] = {
    "comparison": ("comparison", lambda text: _OPERATORS.get(text, text)),
    "iso_date": ("date", str),
    "date": ("date", _parse_date),
    "time": ("time", _parse_time),
    "weekday": ("weekday", str),
    "frequency": ("duration", lambda text: str(_UNITS[_FREQUENCIES[text]][1])),
    "version": ("version", lambda text: text.removeprefix("v")),
    "ordinal": ("ordinal", str),
    "ordinal_word": ("ordinal", lambda text: str(_ORDINALS[text])),
}
