"""What one pass keeps of some rows. Summaries add, so any split of the rows gives one model."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from quadric.data.batch import Batch
from quadric.errors import InputError
from quadric.families.settings import Settings
from quadric.fitting.em import Stretch
from quadric.limits import scatter_shape
from quadric.moments.sample import Sample


@dataclass(frozen=True, eq=False)
class Summary:
    """The moments of consecutive rows, a sample if the model needs one, and the rows left out."""

    settings: Settings
    stretch: Stretch
    sample: Sample | None = None
    unlabelled: int = 0

    @classmethod
    def of(
        cls,
        batch: Batch,
        settings: Settings,
        *,
        hold: bool = True,
        sampled: bool = False,
        vetted: bool = False,
    ) -> Summary:
        """Summarise a batch.

        Args:
            hold: Keep a bounded number of incomplete rows, to spare EM rereading the source.
            sampled: Take a full sample even if the model needs none, to estimate its error.
            vetted: Refuse a target that is plainly no set of classes before allocating for it.
        """
        classes, length, width = len(batch.labels), batch.rows.length, batch.rows.width
        form, fading = settings.form(classes, width), settings.fading
        if vetted and classes > 2:
            # In one batch of a stream, distinct labels may yet repeat; that is worth some memory.
            costly = np.prod(scatter_shape(form, classes, width), dtype=float) > 1 << 25
            check_target(batch.labels, length if costly else np.inf)
        stretch, sample = Stretch.of(batch, form, fading, hold), None
        if not (classes and length):
            pass
        elif sampled or settings.kind == "auto":
            sample = Sample.of(batch.aged(fading), sample_capacity(width), fading < 1)
        elif form == "diagonal" or fading < 1 or batch.steps < classes + width:
            capacity = min(256, max(16, (1 << 21) // width))
            sample = Sample.of(batch.aged(fading), capacity, fading < 1, quick=True)
        return cls(settings, stretch, sample, batch.unlabelled)

    def __add__(self, later: Summary) -> Summary:
        stretch, theirs = self.stretch + later.stretch, later.sample
        moments = stretch.moments
        if self.settings.form(len(moments.labels), moments.width) == "shared":
            stretch = replace(stretch, moments=moments.pooled())
        ours = self.sample and self.sample.faded(later.stretch.fading)
        sample = ours + theirs if ours and theirs else ours or theirs
        return Summary(self.settings, stretch, sample, self.unlabelled + later.unlabelled)


def sample_capacity(width: int) -> int:
    """The most rows in the default model's sample: 8 MB of them, within limits."""
    return min(32_768, max(4096, (1 << 20) // width), max(256, (1 << 24) // width))


def check_target(labels: np.ndarray, rows: float) -> None:
    """Refuse labels, found in that many rows, that are measurements or identifiers."""
    classes = len(labels)
    # Codes such as 250.01 are classes too, as long as each comes up often.
    if (classes > 1000 or classes > max(20, rows / 10) or 2 < classes == rows) and _has_fractions(
        labels
    ):
        raise InputError(
            f"The target is continuous: it has {classes:,} distinct numbers, with fractions. "
            "A classifier needs classes; cut it into intervals, or choose another column."
        )
    if classes > max(20, 0.95 * rows):
        raise InputError(
            f"The target is nearly all distinct: {classes:,} values in {rows:,.0f} rows. Is it "
            "continuous, or an identifier? Classes of one row can be added to a fitted model."
        )


def _has_fractions(labels: np.ndarray) -> bool:
    """Whether the labels are all numbers, also as text from a file, and not all whole."""
    if labels.dtype.kind not in "fOU":
        return False
    try:
        numbers = np.array([str(label).replace(",", ".") for label in labels[:1000]], np.float64)
    except ValueError:
        return False
    return bool((numbers != np.rint(numbers)).any())
