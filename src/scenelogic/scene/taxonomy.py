"""Common nouns by class and adjectives by attribute: the typed candidates for an open question about a photo.

These lists rank answers and guide the parser. They do not limit the vocabulary: any other word is a predicate too.
"""


def split_words(text: str) -> tuple[str, ...]:
    """Split a comma-separated word list."""
    return tuple(text.split(", "))


_FRUIT = (
    "apple, banana, orange, lemon, lime, pear, peach, plum, grape, cherry, strawberry, blueberry, raspberry, berry, "
    "watermelon, melon, pineapple, mango, kiwi, grapefruit, coconut, avocado"
)
_VEGETABLES = (
    "broccoli, carrot, lettuce, tomato, onion, potato, pepper, cucumber, spinach, corn, bean, pea, cabbage, "
    "cauliflower, celery, mushroom, olive, pickle, asparagus, zucchini, eggplant, pumpkin, squash, radish, garlic"
)
_MEAT = "chicken, beef, steak, pork, bacon, ham, sausage, pepperoni, turkey, fish, shrimp, meatball"
_BAKED_GOODS = (
    "bread, cake, cookie, donut, muffin, cupcake, pie, bun, bagel, biscuit, pastry, toast, brownie, croissant"
)
_FAST_FOOD = "pizza, hot dog, sandwich, hamburger, fries, burrito, taco"
_WATERCRAFT = "boat, ship, sailboat, canoe, kayak, yacht, ferry"
_AIRCRAFT = "airplane, helicopter, jet"
_FOOTWEAR = "shoe, sneaker, boot, sandal, slipper"
_UTENSILS = "fork, knife, spoon, spatula, chopsticks, tongs, ladle, whisk"

NOUN_CLASSES: dict[str, tuple[str, ...]] = {
    name: split_words(text)
    for name, text in {
        "person": (
            "man, woman, boy, girl, child, baby, people, lady, guy, player, skier, surfer, skateboarder, snowboarder, "
            "batter, catcher, umpire, pitcher, athlete, crowd, spectator, pedestrian, driver, rider, passenger, "
            "worker, chef, policeman, soldier, cyclist, gentleman, kid, toddler, teenager, couple, family, skater"
        ),
        "animal": (
            "dog, cat, horse, cow, sheep, goat, pig, bird, duck, goose, chicken, elephant, giraffe, zebra, bear, "
            "polar bear, deer, lion, tiger, monkey, rabbit, squirrel, donkey, camel, fish, puppy, kitten, lamb, calf, "
            "bull, pigeon, seagull, parrot, owl, swan, ostrich, antelope, fox, turtle, frog, snake, butterfly, bee"
        ),
        "furniture": (
            "table, chair, couch, sofa, bed, desk, shelf, cabinet, bench, dresser, nightstand, bookcase, bookshelf, "
            "coffee table, side table, dining table, office chair, armchair, stool, drawer, cupboard, tv stand, "
            "ottoman, closet, entertainment center"
        ),
        "clothing": (
            "shirt, t-shirt, jacket, coat, pants, jeans, shorts, dress, skirt, sweater, sweatshirt, suit, hat, cap, "
            "glove, sock, scarf, vest, uniform, jersey, tank top, blouse, wetsuit, swimsuit, bikini, apron, robe, "
            "dress shirt, polo shirt, snow pants, trousers, tie, belt, helmet"
        ),
        "footwear": _FOOTWEAR,
        "accessory": "glasses, sunglasses, goggles, watch, necklace, bracelet, ring, earring, wristband, headband",
        "bag": "backpack, handbag, purse, suitcase, luggage, shopping bag, briefcase",
        "vehicle": (
            "car, bus, truck, train, van, motorcycle, bicycle, bike, scooter, taxi, suv, tractor, trailer, cart, "
            f"fire truck, ambulance, wagon, {_WATERCRAFT}, {_AIRCRAFT}"
        ),
        "watercraft": _WATERCRAFT,
        "aircraft": _AIRCRAFT,
        "device": (
            "laptop, computer, monitor, screen, keyboard, computer mouse, phone, cell phone, television, "
            "remote control, camera, speaker, printer, tablet, radio, controller, headphones, microphone, calculator"
        ),
        "appliance": (
            "refrigerator, stove, oven, microwave, dishwasher, toaster, blender, coffee maker, washing machine, "
            "mixer, kettle, air conditioner"
        ),
        "food": (
            f"{_FAST_FOOD}, {_BAKED_GOODS}, {_MEAT}, {_FRUIT}, {_VEGETABLES}, rice, pasta, noodles, salad, soup, egg, "
            "cheese, meat, cereal, ice cream, chocolate, candy, pancake, waffle, chips, nut, sauce, butter"
        ),
        "fruit": _FRUIT,
        "vegetable": _VEGETABLES,
        "meat": _MEAT,
        "baked good": _BAKED_GOODS,
        "fast food": _FAST_FOOD,
        "dessert": "cake, cupcake, pie, ice cream, cookie, donut, brownie, pudding, cheesecake, chocolate",
        "drink": "water, coffee, tea, milk, juice, orange juice, soda, beer, wine, champagne",
        "utensil": _UTENSILS,
        "cooking utensil": f"pan, pot, cutting board, baking pan, {_UTENSILS}",
        "container": "bowl, cup, mug, glass, bottle, jar, box, basket, bucket, can, vase, pot, bag, plate, tray, crate",
        "toy": "teddy bear, stuffed animal, doll, ball, kite, frisbee, balloon, toy car",
        "instrument": "guitar, piano, violin, drum, flute, trumpet, saxophone",
        "equipment": "racket, tennis racket, bat, baseball bat, skateboard, surfboard, snowboard, skis, tennis ball",
        "plant": "tree, bush, grass, flower, palm tree, pine tree, cactus, leaf",
        "fixture": (
            "wall, floor, ceiling, window, door, mirror, sink, toilet, bathtub, faucet, counter, countertop, lamp, "
            "curtain, rug, carpet, pillow, blanket, towel, picture, painting, clock, fireplace, book, paper, napkin"
        ),
        "structure": (
            "building, house, tower, bridge, fence, pole, sign, street sign, traffic light, fire hydrant, umbrella, "
            "flag, roof, road, street, sidewalk, ground, sky, cloud, mountain, hill, rock, snow, sand, dirt, trash can"
        ),
    }.items()
}
# Synonyms of the class names. The last four classes above are too vague to query.
CLASS_SYNONYMS = {
    **dict.fromkeys(("clothes", "clothing item", "garment", "outfit", "apparel"), "clothing"),
    **dict.fromkeys(("electronic device", "gadget"), "device"),
    **{"beverage": "drink", "veggie": "vegetable", "pet": "animal", "musical instrument": "instrument"},
    **{"human": "person", "creature": "animal", "kitchen appliance": "appliance"},
}

ATTRIBUTE_VALUES: dict[str, tuple[str, ...]] = {
    name: split_words(text)
    for name, text in {
        "color": (
            "white, black, gray, brown, red, orange, yellow, green, blue, purple, pink, tan, beige, silver, gold, "
            "blond, maroon, teal, cyan, khaki, dark blue, light blue, dark brown, light brown"
        ),
        "material": (
            "wood, metal, plastic, glass, concrete, brick, stone, leather, cloth, paper, porcelain, ceramic, steel, "
            "stainless steel, aluminum, iron, marble, granite, rubber, cardboard, cotton, denim, wool, wicker, straw"
        ),
        "shape": "round, square, rectangular, triangular, oval, octagonal",
        "pattern": "striped, checkered, plaid, dotted, floral, plain",
        "size": "large, small",
        "height": "tall, short",
        "length": "long, short",
        "width": "wide, narrow",
        "thickness": "thick, thin",
        "weight": "heavy, light",
        "depth": "deep, shallow",
        "hardness": "hard, soft",
        "cleanliness": "clean, dirty",
        "age": "young, old",
        "gender": "male, female",
        "weather": "sunny, cloudy, overcast, clear, rainy, snowy, foggy, stormy, partly cloudy",
        "room": "kitchen, bathroom, bedroom, living room, dining room, office, classroom, hallway, garage",
        "place": (
            "street, road, sidewalk, city, park, field, beach, ocean, lake, river, forest, mountain, desert, zoo, "
            "farm, pasture, garden, yard, airport, runway, train station, harbor, parking lot, restaurant, store, "
            "market, stadium, tennis court, skate park, church, kitchen, bathroom, bedroom, living room, office"
        ),
        "activity": (
            "standing, sitting, walking, running, lying, jumping, sleeping, resting, eating, drinking, playing, "
            "talking, reading, cooking, driving, riding, skiing, surfing, skateboarding, snowboarding, swimming, "
            "flying, grazing, posing, waiting, looking down, looking up, smiling, working"
        ),
    }.items()
}

# Pairs of which an object is usually one or the other. Comparing the two is more accurate than verifying one.
_OPPOSITES = (
    "large small, big small, huge small, giant small, tiny large, little large, tall short, long short, wide narrow, "
    "thick thin, fat thin, skinny fat, heavy light, dark light, bright dark, deep shallow, high low, hard soft, "
    "clean dirty, young old, new old, modern old, open closed, full empty, wet dry, on off, male female, happy sad, "
    "smooth rough, straight curved, curly straight, dense sparse, indoors outdoors, ripe unripe, cooked raw, "
    "sharp dull, real fake, lush bare, shiny dull, healthy unhealthy, comfortable uncomfortable"
)
_PAIRS = [(first, second) for first, second in map(str.split, split_words(_OPPOSITES))]
ANTONYMS = {second: first for first, second in reversed(_PAIRS)} | dict(_PAIRS)
MATERIAL_ADJECTIVES = {"wooden": "wood", "metallic": "metal", "woolen": "wool"}

# Nouns that name a subset of one of COCO's classes, whose detections are therefore their candidates.
DETECTOR_PARENTS = {
    noun: parent
    for parent, nouns in {
        "person": NOUN_CLASSES["person"],
        "dog": ("puppy",),
        "cat": ("kitten",),
        "cow": ("calf", "bull"),
        "sheep": ("lamb",),
        "bear": ("polar bear",),
        "bird": ("duck", "goose", "pigeon", "seagull", "parrot", "owl", "swan"),
        "car": ("taxi", "suv"),
        "truck": ("fire truck",),
        "boat": ("ship", "sailboat", "canoe", "kayak", "yacht", "ferry"),
        "airplane": ("jet",),
        "chair": ("office chair", "armchair"),
        "cup": ("mug", "coffee cup"),
        "bottle": ("water bottle", "wine bottle"),
        "sports ball": ("tennis ball", "soccer ball", "baseball"),
        "tv": ("monitor",),
        "oven": ("stove",),
        "suitcase": ("luggage",),
    }.items()
    for noun in nouns
}

# Synonyms that a model spreads its probability over, each with the name under which the answer is given.
CANONICAL_NAMES = {
    **{"tv": "television", "sofa": "couch", "fridge": "refrigerator", "plane": "airplane", "motorbike": "motorcycle"},
    **{"doughnut": "donut", "remote": "remote control", "cellphone": "cell phone", "grey": "gray", "blonde": "blond"},
    **{"burger": "hamburger", "french fries": "fries", "racquet": "racket", "tshirt": "t-shirt", "kid": "child"},
}
