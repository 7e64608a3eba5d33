"""Writes the synthetic data in this directory: python examples/make_examples.py"""

import datetime
import json
import math
import random
from pathlib import Path

OUTPUT_DIRECTORY = Path(__file__).parent
INTERESTS = ("garden", "games", "travel", "cooking", "music", "sport")
DISTRICTS = {"harbour": 90, "centre": 140, "hills": 40, "fields": 0}
DEPARTMENT_WORDS = {
    "billing": "invoice refund charge card payment price receipt",
    "delivery": "parcel late courier address tracking arrived box",
    "account": "password login email profile locked reset name",
}
FILLER_WORDS = "my the is not please why was help with a today again"
TOPIC_WORDS = (
    "match goal team coach league striker season keeper stadium penalty referee cup",
    "shares bank profit market investors rates inflation bonds earnings currency merger debt",
    "rain storm wind forecast flood snow clouds frost coast temperature drought thunder",
    "recipe oven butter flour garlic sauce dough onions pepper simmer roast lemon",
)


def generate_click(rng):
    """A click is likely if the ad's topic matches the user's interest, which requires a feature cross."""
    likes, topic = rng.choice(INTERESTS), rng.choice(INTERESTS)
    device, position = rng.choice(("phone", "laptop")), rng.randint(1, 5)
    score = 5 * (likes == topic) + 0.6 * (device == "phone") - 0.5 * position - 1.5
    label = 1 if rng.random() < 1 / (1 + math.exp(-score)) else -1
    return f"{label} |user likes={likes} device={device} |ad topic={topic} position:{position}"


def generate_house(rng):
    area, age, district = rng.randint(35, 220), rng.randint(0, 90), rng.choice(list(DISTRICTS))
    price = 60 + 2.1 * area - 0.7 * age + DISTRICTS[district] + rng.gauss(0, 12)
    return f"{price:.0f} |house area:{area} age:{age} |place {district}"


def generate_ticket(rng):
    department = rng.choice(list(DEPARTMENT_WORDS))
    words = rng.sample(DEPARTMENT_WORDS[department].split(), 3) + rng.sample(FILLER_WORDS.split(), 3)
    words.append(rng.choice(" ".join(DEPARTMENT_WORDS.values()).split()))
    rng.shuffle(words)
    return f"{department} |text {' '.join(words)}"


def generate_offers_table():
    """A bandit log: the logging policy favors coupons, but the best offer depends on the customer type."""
    rng, probabilities = random.Random("offers"), {"coupon": 0.6, "gift": 0.2, "free post": 0.2}
    preferred_offers = {"new": "coupon", "regular": "gift", "abroad": "free post"}
    yield "customer,visits,offer,chance,bought"
    for _ in range(3000):
        customer, (offer,) = (
            rng.choice(list(preferred_offers)),
            rng.choices(list(probabilities), list(probabilities.values())),
        )
        bought = rng.random() < 0.1 + 0.3 * (offer == preferred_offers[customer])
        yield f"{customer},{rng.randint(1, 9)},{offer},{probabilities[offer]},{bought:d}"


def generate_article_decision(rng):
    """A DSJSON decision: one of three articles, chosen uniformly at random."""
    likes, topics, index = rng.choice(INTERESTS), rng.sample(INTERESTS, 3), rng.randrange(3)
    cost = -int(rng.random() < 0.05 + 0.7 * (topics[index] == likes))
    context = {"user": {"likes": likes}, "_multi": [{"article": {"topic": topic}} for topic in topics]}
    label = {"_label_cost": cost, "_label_probability": 0.3333, "_labelIndex": index}
    return json.dumps({**label, "c": context}, separators=(",", ":"))


def generate_kiln_table():
    """The label depends on four columns; the others are noise."""
    rng = random.Random("kiln")
    sensors = ",".join(f"sensor{number}" for number in range(1, 13))
    yield f"batch,temperature,pressure,humidity,supplier,{sensors},strength"
    for batch in range(160):
        temperature, pressure = rng.gauss(180, 12), rng.gauss(2.4, 0.3)
        supplier, readings = (
            rng.choice(("north", "south", "east")),
            [rng.gauss(0, 1) for _ in range(12)],
        )
        strength = temperature / 4 - 6 * pressure + 3 * (supplier == "south") + 1.5 * readings[6]
        fields = f"B{batch:03},{temperature:.1f},{pressure:.2f},{rng.randint(30, 70)},{supplier}"
        yield f"{fields},{','.join(f'{value:.2f}' for value in readings)},{rng.gauss(20 + strength, 1):.1f}"


def generate_sensing_matrices():
    """40 measurements of a signal of 100 values, nonzero at indices 7, 42 and 78."""
    rng, signal = random.Random("sensing"), {7: 3, 42: -2, 78: 1.5}
    coordinates = [(row, column) for row in range(1, 41) for column in range(1, 101)]
    entries = {cell: rng.choice((-1, 1)) for cell in coordinates if rng.random() < 0.25}
    sums = [
        sum(entries.get((row, column), 0) * amplitude for column, amplitude in signal.items())
        for row in range(1, 41)
    ]
    measured = {(row, 1): round(rng.gauss(value, 0.05), 3) for row, value in enumerate(sums, 1)}
    for name, width, values in (("A", 100, entries), ("y", 1, measured)):
        header = ["%%MatrixMarket matrix coordinate real general", f"40 {width} {len(values)}"]
        yield name, header + [f"{row} {column} {value}" for (row, column), value in values.items()]


def generate_article(rng):
    """A document with one dominant topic and two words of another."""
    main, other = (subject.split() for subject in rng.sample(TOPIC_WORDS, 2))
    words = rng.choices(main, range(12, 0, -1), k=10) + rng.choices(other, k=2)
    words += rng.sample(["the", "of", "and", "in", "a", "was"], 3)
    rng.shuffle(words)
    return " ".join(words).capitalize() + "."


def generate_trip_request(rng):
    """A travel request in CoNLL format. A town's tag depends only on the preceding words."""
    towns = ("Oslo", "Lyon", "New York", "Porto", "San Remo", "Cape Town", "Graz", "La Paz", "Turin", "York")
    days = ("today", "tomorrow", "next Monday", "this Friday", f"{rng.randint(1, 28)} May")
    parts = [
        [(rng.choice(("from", "out of", "leaving")), ""), (rng.choice(towns), "FROM")],
        [(rng.choice(("to", "into", "bound for")), ""), (rng.choice(towns), "TO")],
        [(rng.choice(days), "DAY")],
    ]
    opening = rng.choice(("I need a train", "Book a flight", "Any seats", "What is the fare"))
    lines = []
    for phrase, kind in sum(rng.sample(parts, rng.randint(2, 3)), [(opening, "")]):
        for index, word in enumerate(phrase.split()):
            lines.append(f"{word} {'BI'[index > 0]}-{kind}\n" if kind else f"{word} O\n")
    return "".join(lines)


def generate_adverts_table():
    """Each campaign suits either phones or larger screens, which requires a feature cross."""
    rng = random.Random("adverts")
    yield "shown,device,campaign_id,age,visits,headline,clicked"
    offers = {"Half price": 1.1, "Free delivery": 0.5, "New colours": 0, "Last chance": 0}
    for _ in range(1500):
        shown = datetime.date(2025, 3, 1) + datetime.timedelta(rng.randrange(120))
        device = rng.choices(("phone", "tablet", "desktop"), (11, 2, 7))[0]
        campaign, offer = rng.choice((4107, 5230, 6645, 7781, 9012)), rng.choice(list(offers))
        age, visits = max(round(rng.gauss(41, 12)), 18), int(rng.lognormvariate(1, 1.1))
        headline = f"{offer} on {rng.choice(('boots', 'jackets', 'tents', 'lamps', 'maps'))} this week"
        score = offers[offer] + 0.7 * (shown.weekday() > 4) + 0.6 * math.log1p(visits) - 0.03 * age - 2
        score += 2.4 * ((device == "phone") == (campaign in (4107, 7781)))
        clicked = "yes" if rng.random() < 1 / (1 + math.exp(-score)) else "no"
        yield f"{shown},{device},{campaign},{age if rng.random() > 0.08 else ''},{visits},{headline},{clicked}"


def write_examples(name, generate_example, count):
    rng = random.Random(name)
    (OUTPUT_DIRECTORY / name).write_text("".join(f"{generate_example(rng)}\n" for _ in range(count)))


if __name__ == "__main__":
    (OUTPUT_DIRECTORY / "adverts.csv").write_text("\n".join([*generate_adverts_table(), ""]))
    (OUTPUT_DIRECTORY / "kiln.csv").write_text("\n".join([*generate_kiln_table(), ""]))
    for name, lines in generate_sensing_matrices():
        (OUTPUT_DIRECTORY / f"sensing-{name}.mtx").write_text("\n".join([*lines, ""]))
    write_examples("trips-train.conll", generate_trip_request, 120)
    write_examples("trips-test.conll", generate_trip_request, 30)
    for stem, generate_example, count in (
        ("clicks", generate_click, 2000),
        ("houses", generate_house, 500),
        ("tickets", generate_ticket, 400),
    ):
        write_examples(f"{stem}-train.vw", generate_example, count)
        write_examples(f"{stem}-test.vw", generate_example, count // 4)
    header, *offers = generate_offers_table()
    for name, rows in (("train", offers[:2000]), ("test", offers[2000:])):
        (OUTPUT_DIRECTORY / f"offers-{name}.csv").write_text("\n".join([header, *rows, ""]))
    write_examples("front-page.dsjson", generate_article_decision, 300)
    write_examples("articles.txt", generate_article, 300)
