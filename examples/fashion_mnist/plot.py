"""Draws the curves that compare.py wrote. Usage: python plot.py RESULTS IMAGE"""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

STYLES = {
    "Pooled": {"color": "#555555", "linestyle": "--"},
    "FedAvg": {"color": "#0072b2"},
    "FedAdam": {"color": "#d55e00"},
    "FedProx": {"color": "#56b4e9", "linestyle": "-."},
    "FedBN": {"color": "#009e73"},
}

results, image = map(Path, sys.argv[1:] if len(sys.argv) == 3 else sys.exit(__doc__))
curves = {path.stem: json.loads(path.read_text()) for path in results.glob("*.json")}
figure = Figure(figsize=(7.5, 4.2), layout="constrained")
axes = figure.subplots()
for method in sorted(curves, key=lambda method: -curves[method][-1]):
    scores = curves[method]
    axes.plot(
        range(1, len(scores) + 1), scores, label=f"{method}, {scores[-1]:.1%}", **STYLES.get(method, {})
    )
axes.set_title("Fashion-MNIST, split unevenly by label over eight sites", loc="left")
axes.set(xlabel="Round (one epoch at each site)", ylabel="Held-out accuracy")
axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
axes.spines[["top", "right"]].set_visible(False)
axes.grid(axis="y", color="#e8e8e8")
axes.legend(frameon=False, loc="lower right")
figure.savefig(image, dpi=150)
