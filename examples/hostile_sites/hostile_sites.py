"""Eleven sites learn handwritten digits, and two of them are hostile. Which rules keep learning?

    python examples/hostile_sites/hostile_sites.py [--plot hostile_sites.png]

The data is scikit-learn's copy of the UCI digits (Alpaydin and Kaynak). A hostile site trains like the others,
then sends its delta reversed and ten times as long. The plot needs matplotlib.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from fedmill.aggregation import Update, aggregate
from fedmill_client.wire.tensors import TensorFile, load

SITES, HOSTILE, ROUNDS = 11, 2, 30
RULES = {
    "mean": {"type": "mean"},
    "median": {"type": "median"},
    "trimmed_mean": {"type": "trimmed_mean", "trim": 0.2},
    "krum": {"type": "krum", "byzantine": HOSTILE},
    "krum, keep 7": {"type": "krum", "byzantine": HOSTILE, "keep": 7},
    "bulyan": {"type": "bulyan", "byzantine": HOSTILE},
    "geometric_median": {"type": "geometric_median"},
}


def train(model, images, labels):
    """Ten steps of softmax regression. Returns the delta."""
    weight, bias = model["weight"].copy(), model["bias"].copy()
    for _ in range(10):
        scores = images @ weight + bias
        errors = np.exp(scores - scores.max(axis=1, keepdims=True))
        errors /= errors.sum(axis=1, keepdims=True)
        errors[np.arange(len(labels)), labels] -= 1
        weight -= 0.5 * images.T @ errors / len(labels)
        bias -= 0.5 * errors.mean(axis=0)
    return {"weight": weight - model["weight"], "bias": bias - model["bias"]}


def federate(rule, hostile, rounds, shares, held_out, directory):
    """The accuracy on held-out images after each round."""
    path, accuracies = directory / "model", []
    TensorFile({"weight": np.zeros((64, 10), np.float32), "bias": np.zeros(10, np.float32)}).save(path)
    model = load(path)
    for _ in range(rounds):
        updates = []
        for site, (images, labels) in enumerate(shares):
            factor = -10 if site < hostile else 1
            file = directory / f"site-{site:02}"
            TensorFile({name: factor * delta for name, delta in train(model, images, labels).items()}).save(
                file
            )
            updates.append(Update(file.name, file, examples=len(labels), delta=True))
        aggregate(path, updates, path, {"aggregator": rule})
        model = load(path)
        guesses = (held_out[0] @ model["weight"] + model["bias"]).argmax(axis=1)
        accuracies.append(float((guesses == held_out[1]).mean()))
    return accuracies


def compare(rounds=ROUNDS):
    """For each rule, its accuracies with no hostile site and with two."""
    images, labels = load_digits(return_X_y=True)
    images, test_images, labels, test_labels = train_test_split(
        (images / 16).astype(np.float32), labels, test_size=0.25, random_state=0, stratify=labels
    )
    shares = [(images[site::SITES], labels[site::SITES]) for site in range(SITES)]
    with TemporaryDirectory() as directory:
        return {
            name: [
                federate(rule, n, rounds, shares, (test_images, test_labels), Path(directory))
                for n in (0, HOSTILE)
            ]
            for name, rule in RULES.items()
        }


def plot(curves, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 4), layout="constrained")
    axes, rounds = figure.subplots(), range(1, ROUNDS + 1)
    axes.plot(rounds, curves["mean"][0], "k:", label="mean, no hostile site")
    for name, (_, attacked) in curves.items():
        axes.plot(rounds, attacked, label=name, **({"color": "black"} if name == "mean" else {}))
    axes.set(xlabel="Round", ylabel="Accuracy on held-out digits", ylim=(-0.03, 1))
    axes.set_title(f"{HOSTILE} of {SITES} sites are hostile")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="center right")
    figure.savefig(path, dpi=120)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--plot", type=Path, help="also draw the curves into this file")
    arguments = parser.parse_args()
    curves = compare()
    print(f"| Rule | No hostile site | {HOSTILE} of {SITES} hostile |\n|---|---|---|")
    for name, (peaceful, attacked) in curves.items():
        print(f"| {name} | {peaceful[-1]:.1%} | {attacked[-1]:.1%} |")
    if arguments.plot:
        plot(curves, arguments.plot)
