"""The generated tables of docs/papers.md and docs/labels.md."""

import json
from pathlib import Path

from rszoo.bench.leaderboard.ranking import find_records
from rszoo.metrics.significance import compare

RESULTS = Path(__file__).resolve().parents[1] / "results"
DATA = {"ucm-jpeg": "UC Merced", "aid150": "`aid150`", "eurosat": "EuroSAT"}
DENSENET, RESNET = "densenet121.tv_in1k", "resnet50.tv_in1k"
# The change, the models without and with it, and the gain in points that the RDN paper reports.
CLAIMS = (
    ("Shortcuts around dense blocks", DENSENET, "rdn", {"ucm-jpeg": 0.89, "aid150": 2.23}),
    ("CBAM in DenseNet121", DENSENET, "densenet121_cbam", {"ucm-jpeg": 1.73, "aid150": 6.29}),
    ("CBAM in RDN", "rdn", "rdn_cbam", {"ucm-jpeg": 1.22, "aid150": 4.93}),
    ("Both, against DenseNet121", DENSENET, "rdn_cbam", {"ucm-jpeg": 2.11, "aid150": 7.15}),
    ("CBAM in ResNet50", RESNET, "resnet50_cbam.tv_in1k", {"ucm-jpeg": 1.04}),
    ("POEP's pooling on ResNet50", RESNET, "poep_resnet50", {"ucm-jpeg": None}),
)
# The trial, its figure, the row's name, and the figure's form.
LABEL_ROWS = (
    ("calibration", "ece", "Calibration error, fine-tuned", "{:.3f}"),
    ("unfamiliar", "auroc", "A third of the classes unseen: AUROC of `unfamiliar`", "{:.3f}"),
    ("unfamiliar", "unseen_flagged", "… unseen images over 0.95", "{:.0%}"),
    ("unfamiliar", "known_flagged", "… other images over 0.95", "{:.0%}"),
    ("flips", "found", "10% of labels flipped: those among as many suspects", "{:.1%}"),
    ("pool", "five", "Five labels a class: OA of a probe", "{:.1%}"),
    ("pool", "with_pool", "… with `--unlabelled`", "{:.1%}"),
    ("pool", "random", "… with as many labels again, at random", "{:.1%}"),
    ("pool", "suggested", "… with as many again from `next.csv`", "{:.1%}"),
    ("swelling", "even", "Three labels a class: balanced accuracy of a probe", "{:.1%}"),
    ("swelling", "swollen", "… with sixty of one class", "{:.1%}"),
    ("swelling", "unbalanced", "… and `balanced=false`", "{:.1%}"),
)


def papers_table() -> str:
    short = [r for r in find_records(RESULTS).values() if (r.image_size, r.recipe.get("epochs")) == (128, 4)]
    records = {(record.data, record.model): record for record in short}
    lines = [
        "| Change | Data | Reported gain | Without | With | Gain | p | Gap |",
        "|---|---" + "|--:" * 5 + "|---|",
    ]
    for change, plain, changed, reported in CLAIMS:
        for data, gain in reported.items():
            pair = records[data, plain], records[data, changed]
            test = compare(pair[1].runs, pair[0].runs)
            scores = [f"{100 * record.score:.2f} ± {100 * record.score_std:.2f}" for record in pair]
            measured = f"{100 * test['difference']:+.2f}", f"{test['p']:.2f}", test["verdict"]
            lines.append(
                f"| {' | '.join([change, DATA[data], f'{gain:+.2f}' if gain else '', *scores, *measured])} |"
            )
    return "\n".join(lines)


def labels_table() -> str:
    records = [json.loads(path.read_bytes()) for path in sorted((RESULTS / "labels").glob("*.json"))]
    columns = [data for data in DATA if any(record["data"] == data for record in records)]
    lines = [f"| | {' | '.join(map(DATA.get, columns))} |", "|---" + "|--:" * len(columns) + "|"]
    for trial, key, name, form in LABEL_ROWS:
        found = {r["data"]: form.format(r["mean"][key]) for r in records if r["trial"] == trial}
        lines.append(f"| {name} | {' | '.join(found.get(data, '') for data in columns)} |")
    return "\n".join(lines)
