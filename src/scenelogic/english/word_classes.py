"""The built-in word classes, which hold whatever Vocabulary is in use. `tagger` infers the class of any other word."""

import re

from scenelogic.english.words import pluralize_noun
from scenelogic.scene.photo import COCO_LABELS
from scenelogic.scene.taxonomy import ANTONYMS, ATTRIBUTE_VALUES, CLASS_SYNONYMS, MATERIAL_ADJECTIVES, NOUN_CLASSES


def _words(text: str) -> frozenset[str]:
    return frozenset(word.replace("_", " ") for word in text.split())


# Parts of speech

PREPOSITIONS = _words(
    "on in at by near beside behind under underneath beneath below above over inside outside around against "
    "along across through into onto atop with from toward towards before within among down up off to for of"
)
# These are never nouns or adjectives, so a text that uses one outside a rule has no parse and none is dropped.
FUNCTION_WORDS = {
    *PREPOSITIONS,
    *_words(
        "a an the this that these those there here it its they them their he him his she her is are was were be "
        "been being am do does did has have had could would should will may might must not no and or but nor "
        "either neither both what which who whom whose where when why how any some all each every other another "
        "same different than as if so very too only more most less least many much few fewer you your i me my we "
        "us our between without because while called made doing kind kinds type types sort anything something "
        "anyone someone anybody somebody everyone everything nothing left right 's one two three four five six "
        "seven eight nine ten about like also just except besides shown pictured visible seen located "
        "leftmost rightmost topmost next first second third last"
    ),
}
VERBS = _words(
    "wear hold carry ride sit stand lie lay lean hang eat drink watch look play use hit throw catch kick swing "
    "pull push cover contain fill surround face touch walk run jump fly drive park float grow rest sleep read "
    "cut feed chase follow cross climb hug kiss pet lead reach point talk stare graze swim ski surf skate cook "
    "serve prepare open hide reflect pass approach enter leave wait work smile pose pour grab wash brush paint "
    "decorate mount say rise sail perch hover crawl dance sing make take enjoy overlook write"
)
IRREGULAR_PARTICIPLES = _words("worn held hung stuck hidden drawn written thrown ridden eaten grown built kept lit")
IRREGULAR_PARTICIPLES |= _words("fallen taken laid bent torn sewn woven caught spread strewn blown driven tied used")
IRREGULAR_PAST = {"sat": "sit", "stood": "stand", "flew": "fly", "swam": "swim", "ran": "run", "sang": "sing"}
IRREGULAR_PAST |= {"wore": "wear", "rode": "ride", "ate": "eat", "fell": "fall", "grew": "grow", "slept": "sleep"}
ADJECTIVES = {
    *(value for name, values in ATTRIBUTE_VALUES.items() if name not in ("room", "place") for value in values),
    *ANTONYMS,
    *MATERIAL_ADJECTIVES,
    *_words(
        "grey violet golden brunette colorful bald shirtless sleeveless leafless leafy grassy bushy fluffy furry "
        "hairy pretty ugly electric wireless portable adult elderly calm rusty fresh frozen broken transparent "
        "shut blurry fancy cloudless asleep awake barefoot alone vast rocky sandy wavy hot cold warm"
    ),
    *("long sleeved", "short sleeved", "black and white", "cream colored", "sitting down", "standing up"),
}
_SINGULAR_NOUNS = {
    *COCO_LABELS,
    *NOUN_CLASSES,
    *CLASS_SYNONYMS,
    *(noun for nouns in NOUN_CLASSES.values() for noun in nouns),
    *ATTRIBUTE_VALUES["place"],
    *ATTRIBUTE_VALUES["room"],
    *_words("light top hair head hand face shed awning railing clothing frosting icing topping drawing wing swing"),
    *("swimming pool", "frying pan", "shopping cart", "light switch", "light fixture", "wine glass"),
}
LISTED_NOUNS = (
    _SINGULAR_NOUNS | {pluralize_noun(noun) for noun in _SINGULAR_NOUNS} | {f"{noun}s" for noun in _SINGULAR_NOUNS}
)

# Qualities and kinds of noun

# A word that is missing here is still read, as a quality with no named attribute or as part of a noun.
QUALITIES = {
    "color": _words(
        "black white gray grey red orange yellow green blue purple violet pink brown cyan teal turquoise magenta gold "
        "golden silver bronze beige tan maroon navy crimson scarlet indigo lavender ivory"
    ),
    "size": _words("small large tiny little big huge giant enormous gigantic massive miniature tall short long wide"),
    "texture": _words(
        "metallic metal glass fluffy furry fuzzy wooden wood plastic rubber leather fabric stone marble brick paper "
        "ceramic porcelain steel concrete velvet silk wool woolen cotton denim shiny glossy matte smooth rough soft "
        "hard"
    ),
    "shape": _words(
        "round square circular rectangular triangular oval oblong spherical cubic cubical cylindrical conical "
        "pyramidal pentagonal hexagonal octagonal elliptical teardrop crescent"
    ),
    "quality": _words(
        "old young new tidy empty full open wet dry dirty clean bright dark light pale deep bold vivid vibrant cute "
        "happy sad angry thin thick fat narrow flat sharp warm cold hot fresh ripe modern ancient vintage antique "
        "urban rural outdoor indoor distinct sunny cloudy snowy rainy grassy sandy rocky blurry busy cozy sleek calm "
        "quiet wild heavy broken frozen elegant pretty lovely curly friendly elderly ugly lush clear high low asleep "
        "transparent upside_down side_by_side parallel loose different"
    ),
}
SHADES = _words(
    "light dark pale bright deep sky baby royal apple lime mint olive forest emerald cherry blood lemon neon pastel"
)
SIZES = dict.fromkeys(("huge", "giant", "enormous", "gigantic", "massive"), "large") | {"miniature": "small"}

MASS_NOUNS = _words(
    "water grass hair fur skin snow rain sand dirt mud ice smoke fog mist steam fire light sunlight moonlight darkness "
    "night daylight land soil hay moss foliage vegetation scenery traffic food rice bread cheese butter soup meat milk "
    "juice wine beer tea coffee sugar salt ketchup jam pasta lettuce garlic clothing armor jewelry luggage equipment "
    "furniture paper paint graffiti art calligraphy music chess tennis soccer asphalt dust lightning lava blood money "
    "trash garbage debris wood space winter summer autumn weather text makeup cream honey oil cereal popcorn"
)
ANIMATE_NOUNS = _words(
    "person mother father student someone subject figure friend farmer doctor astronaut knight king queen wizard clown "
    "cowboy pirate robot monster dragon dinosaur corgi gorilla panda wolf bunny rooster eagle penguin hamster koala "
    "kangaroo llama raccoon otter animal cattle adult male female officer biker skateboarder tourist bride groom"
).union(NOUN_CLASSES["person"], NOUN_CLASSES["animal"])
# What is worn or is part of a body. A later modifier describes its owner: "a man in a hat on a bench".
WORN_NOUNS = _words("hair beard mustache top outfit clothes clothing gear costume pant jean short glass mask").union(
    *(NOUN_CLASSES[name] for name in ("clothing", "footwear", "accessory"))
)
SETTINGS = frozenset((*ATTRIBUTE_VALUES["place"], *ATTRIBUTE_VALUES["room"]))
BODY_PARTS = _words("hand hands head face mouth neck arm arms wrist feet lap shoulder")
# Articles, conjunctions and prepositions of other languages in Latin script that are not common English words.
FOREIGN_WORDS = _words(
    "un une le les des du deux trois avec sur dans et est una unos unas el los las dos tres y con sobre del il gli uno "
    "della um uma com em ein eine einen einem einer der das und mit auf zwei drei een het twee en ett och"
)
SINGULARS = _words("mars paris texas vegas christmas canvas lens atlas oasis iris tennis cosmos chaos")

# The word after a quality that names its attribute: "heart shaped", "a glass texture".
ASPECTS = {
    **dict.fromkeys(("shaped", "shape", "shapes"), "shape"),
    **dict.fromkeys(("textured", "texture", "textures", "finish", "material", "materials"), "texture"),
    **dict.fromkeys(("colored", "coloured", "color", "colour", "colors", "colours", "hue", "hues"), "color"),
    **dict.fromkeys(("sized", "size", "sizes"), "size"),
    **dict.fromkeys(("style", "styled", "styles", "inspired", "influences", "techniques", "technique"), "style"),
}

STYLES = _words(
    "abstract anime cartoon cartoonish comic comic_book manga graffiti graffiti_art street_art pixel_art pixelated "
    "pop_art line_art concept_art digital_art clip_art vector_art art_deco art_nouveau baroque renaissance ukiyo_e "
    "cubism cubist expressionism expressionist expressionistic impressionism impressionist impressionistic "
    "surrealism surrealist surrealistic surreal photorealism photorealistic photo_realistic hyperrealistic realism "
    "realistic minimalism minimalist pointillism pointillist fauvism fauvist cyberpunk steampunk vaporwave low_poly "
    "isometric cinematic monochrome sepia watercolor watercolour oil_painting ink ink_drawing pencil_drawing "
    "pencil_sketch charcoal_drawing sketch sketched close_up closeup 3d_render"
)
# These name the picture itself, unless they hang in it. A medium is a style too.
IMAGE_NOUNS = _words("picture image photo photograph scene pic shot composition artwork")
MEDIA = _words("painting drawing illustration portrait render rendering")

# Past one of these, the sentence says something that claims cannot express.
HEDGES = _words(
    "or nor neither either not never unless except instead if but than rather none nothing only maybe perhaps possibly "
    "probably optionally almost nearly once twice formerly previously everything would could might until"
)
# What follows one of these is thought of, hoped for or lacked, and need not be in the picture.
IMAGINING = re.compile(
    r"((day)?dream|think|imagin|wish|want|hop(?=ing|es)|long(?=ing|s)|yearn|crav|need|seek|search|await|expect|fear|"
    r"remember|forget+|pretend|tr(?=y|ies)y?|attempt|plan(?=ning)n|resembl|imitat|mimick?|disguis|mourn)"
    r"(|e|s|es|ies|ed|ing)|afraid|scared|frightened|lost|used|named|called|transforming|morphing|becoming"
)
# A "statue of a horse" is not a horse.
LIKENESSES = _words(
    "statue sculpture figurine model replica toy carving shadow silhouette outline reflection poster mural tattoo "
    "logo icon emblem sticker print map dream memory ghost skeleton picture photo photograph painting drawing portrait"
)
# These are never nouns, adjectives or verbs.
CLOSED = (HEDGES | FUNCTION_WORDS) | _words(
    "amongst amid beyond past during after upon whereas having exactly ones others non then further farther closer "
    "nearer away else half respectively afraid alone solo itself himself herself themselves merely simply solely "
    "several together multiple outdoors indoors backwards backward outwards upward upwards downwards sideways out "
    "dozen hundred thousand million"
)
# Nouns that the tagger would take as gerunds or adjectives.
NOUNS = _words(
    "writing lettering lighting netting siding bedding seating fencing roofing flooring molding marking carving piping "
    "paneling string spring lightning evening morning wedding pudding dumpling duckling stocking viking seedling "
    "seaweed speed fabric stone brick concrete wood metal"
)
# A row is level, so "stacked in a line" describes another arrangement.
UPRIGHT = re.compile("stacked|piled|vertical|upward", re.IGNORECASE)
COVERINGS = _words("covered lined topped")
POSTURES = _words("sitting standing lying laying resting")


def is_foreign(sentence: str) -> bool:
    """Return whether `sentence` has more function words of other languages than of English."""
    words = re.findall(r"\w+", sentence)
    # A capitalised word after the first may be part of a name: "Los Angeles".
    foreign_count = sum(word in FOREIGN_WORDS for word in (*map(str.lower, words[:1]), *words[1:]))
    return foreign_count > sum(word.lower() in CLOSED for word in words)
