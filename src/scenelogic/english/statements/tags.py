"""The parts of a prompt that address the generator: requests, flags, camera terms, praise and artists' names."""

import re

# A tag is a short stretch between commas that ends in one of these.
_TAG_ENDS = (
    "quality|masterpiece|detailed|details?|resolution|res|definition|focus|bokeh|lighting|lens|angle|view|"
    "depth of field|exposure|grain|photography|winning|engine( [0-9])?|hdr|u?hd|dslr|[0-9]+ ?k|[0-9]+ ?mm|palette|"
    "atmosphere|mood|vibes?|aesthetic|wallpaper|ratio|tracing|golden hour|full body|"
    "artstation|octane( render)?|(?:soft|natural|morning|evening|ambient|warm|rim) light"
)
_START, _END = r"(?:^|(?<=[,.;(\n]))[ \t]*", r"(?=[ \t]*(?:[,.;:)\n]|--|$))"
_CONTENT = r"(?:an?|the|two|three|four|no|not|with|without|and|in|on|of)\b"
_VIEWPOINT = r"(?:bird|worm)['\u2019]?s[ -]eye|aerial|top[ -]down|top|side|front|rear|overhead|wide[ -]angle|panoramic"
_REQUEST = (
    r"(?:^|(?<=[.!?\n]))[ \t]*(?:(?:please|(?:can|could) you) )*"
    r"(?:put|place|add|make|paint|render|draw|show|generate|create|build|imagine|give|"
    r"i want|i need|i(?: would|['\u2019]d) like)"
    r"(?: me| to see)?(?= (?:an?|the|some|one|two|three|four|five|six|[0-9]+) )"
)
# A date, a time of day or a named place, none of which is an object in the image.
_TIME = (
    r"(?:the )?(?:early |late |mid-?)?(?:morning|afternoon|evening|noon|january|february|march|april|may|june|july|"
    r"august|september|october|november|december|(?:mon|tues|wednes|thurs|fri|satur|sun)day|(?:1[0-9]|20)[0-9]{2}s?)"
)
_SETTING = (
    rf"\b(?:(?:in|on|at|during) {_TIME}|(?-i:(?:[Ii]n|from)(?: [A-Z][a-z]+)+))"
    r"(?=[ \t]*(?:[,.;:)\n]|$)| (?:in|on|at|during|with|and|an?|the)\b)"
)
_TAGS = re.compile(
    "|".join(
        (
            r'(?P<lettering>"[^"]+"|\u201c[^\u201d]+\u201d)',
            rf"(?P<request>{_REQUEST})",
            r"(?<!\S)--(?!no\b)[a-z]+(?: [0-9][0-9:.]*| raw)?",
            r"\bnegative(?: prompt)?:(?s:.*)",
            _SETTING,
            r"<lora:[^<>]*>",
            r"(?<=\w):[0-9.]+(?=\))",
            rf"{_START}(?:(?!{_CONTENT})[\w'-]+ ){{0,3}}(?:[\w'-]+-)?(?:{_TAG_ENDS}){_END}",
            rf"{_START}(?:trending|featured|shot|taken) (?:on|with) [^,.;\n]{{1,40}}{_END}",
            rf"{_START}(?:an? )?(?:{_VIEWPOINT}) (?:view|shot) of\b",
            r"\b(?:(?:art|painted|drawn|photographed) )?(?-i:by(?:(?: van| de| da)? [A-Z][a-z]+)+)",
        )
    ),
    re.IGNORECASE,
)


def remove_tags(prompt: str) -> tuple[str, list[str]]:
    """Return `prompt` with spaces for its tags and requests ("I want"), which preserves offsets, and the tags."""
    tags = []

    def blank(match: re.Match[str]) -> str:
        if match["lettering"]:
            return match[0]
        if not match["request"]:
            tags.append(match[0].strip())
        return " " * len(match[0])

    return _TAGS.sub(blank, prompt), tags
