"""Shares scikit-learn's breast cancer data out as four hospitals' CSV files.

The data is by W. Wolberg, O. Mangasarian, N. Street and W. Street, from the UCI Machine Learning Repository
(CC BY 4.0). The hospitals and the patients' numbers are made up.
"""

import csv

import numpy as np
from sklearn.datasets import load_breast_cancer

# Each hospital's share of the benign cases and of the malignant ones.
SHARES = {"bergen": (0.4, 0.15), "oslo": (0.3, 0.3), "stavanger": (0.2, 0.15), "tromso": (0.1, 0.4)}


def write_files(folder):
    """Writes FOLDER/SITE/patients.csv for each site."""
    cancer, random = load_breast_cancer(), np.random.default_rng(0)
    malignant = cancer.target_names[cancer.target] == "malignant"
    owner = np.array([random.choice(list(SHARES), p=[s[int(m)] for s in SHARES.values()]) for m in malignant])
    for site in SHARES:
        rows = [["patient_id", *cancer.feature_names, "malignant"]]
        for patient in np.flatnonzero(owner == site):
            rows.append([f"P{patient}", *map(str, cancer.data[patient]), str(malignant[patient])])
        encoding, delimiter = "utf-8", ","
        if site == "tromso":  # As a Norwegian spreadsheet saves it.
            encoding, delimiter = "utf-8-sig", ";"
            rows = [[cell.replace(".", ",") for cell in row] for row in rows]
        (folder / site).mkdir(parents=True, exist_ok=True)
        with (folder / site / "patients.csv").open("w", encoding=encoding, newline="") as file:
            csv.writer(file, delimiter=delimiter).writerows(rows)
