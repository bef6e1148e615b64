"""Which classes of words the answer rests on (Agrawal et al. 2016, figure 4)."""

from typing import Any

from vqaprobe.analyses.battery import Battery, mean_accuracy
from vqaprobe_core.scoring import percent


def analyse(battery: Battery) -> dict[str, Any]:
    return {
        "classes": {
            word_class: {
                "same_answer": percent(battery.unchanged(column)),
                "accuracy": mean_accuracy(battery.accuracy[:, column]),
                # Over all questions a rare class looks unimportant merely because it is rare.
                "questions_with_class": int(battery.altered[:, column].sum()),
                "same_answer_with_class": percent(battery.unchanged(column)[battery.altered[:, column]]),
            }
            for word_class, column in battery.columns("pos-drop").items()
        }
    }
