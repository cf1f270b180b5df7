"""Print churn.csv: 1,000 made-up subscribers. Run it as `python make_churn.py > churn.csv`."""

import csv
import math
import random
import sys


def subscriber(number, rng):
    contract = rng.choices(["monthly", "yearly"], [0.6, 0.4])[0]
    internet = rng.choices(["dsl", "fibre"], [0.45, 0.55])[0]
    region = rng.choice(["east", "north", "south", "west"])  # has no bearing on churn
    months = 1 + int(71 * rng.random() ** (1.8 if contract == "monthly" else 0.7))
    bill = rng.gauss(80 if internet == "fibre" else 50, 11)
    complained = rng.random() < (0.3 if internet == "fibre" else 0.15)
    log_odds = -1.7 + 1.5 * (contract == "monthly") - 0.045 * months + 0.04 * (bill - 65) + 1.6 * complained
    churn = rng.random() < 1 / (1 + math.exp(-log_odds))
    billed = f"{bill:.2f}" if rng.random() > 0.02 else ""  # real tables have gaps
    return [f"C{number:04}", region, contract, internet, months, billed, word(complained), word(churn)]


def word(truth):
    return "yes" if truth else "no"


if __name__ == "__main__":
    rng = random.Random(1)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["customer", "region", "contract", "internet", "months", "bill", "complained", "churn"])
    writer.writerows(subscriber(number, rng) for number in range(1, 1001))
