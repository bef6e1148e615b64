"""How early in the question the answer is settled (Agrawal et al. 2016, figure 2)."""

from typing import Any

from vqaprobe.analyses.battery import Battery, mean_accuracy
from vqaprobe_core.scoring import percent


def analyse(battery: Battery) -> dict[str, Any]:
    columns = battery.columns("partial")
    return {
        "same_answer_at_half": percent(battery.unchanged(columns["50"])),
        "lengths": [
            {
                "percent_of_words": int(share),
                "same_answer": percent(battery.unchanged(column)),
                "accuracy": mean_accuracy(battery.accuracy[:, column]),
            }
            for share, column in columns.items()
        ],
    }
